"""From a raw observation to an environment's action, and exploration around it."""

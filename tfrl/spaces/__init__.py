"""Gymnasium's spaces, as agents, checkpoints and exports need them."""

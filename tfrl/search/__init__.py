"""Planning with a simulator. Nothing here imports TensorFlow or knows of agents."""

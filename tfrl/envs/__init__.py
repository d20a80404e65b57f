"""Making and stepping environments. Nothing here imports TensorFlow."""

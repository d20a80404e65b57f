"""The command line. TensorFlow is imported only after the input has been checked."""

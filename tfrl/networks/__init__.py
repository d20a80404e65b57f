"""The default Keras networks, and building and checking any network."""

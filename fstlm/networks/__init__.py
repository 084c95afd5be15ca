"""The Keras networks. Every module here but `shape` imports TensorFlow, which takes seconds."""

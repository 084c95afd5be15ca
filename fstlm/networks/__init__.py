"""The Keras networks. Importing a module from here imports TensorFlow, which takes seconds."""

"""Published checkpoints as models of ours. Importing this does not load TensorFlow."""

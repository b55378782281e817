"""Loads published checkpoints into our models. Importing this does not load TensorFlow."""

"""Holds the model families, one a file, and the registry that names them."""

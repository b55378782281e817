"""Turns a dataset's name or path into arrays, splits and clients."""

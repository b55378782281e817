"""Holds the code that is specific to each format of image file."""

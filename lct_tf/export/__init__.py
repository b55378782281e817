"""Converts models to TFLite, and checks them in the real interpreter."""

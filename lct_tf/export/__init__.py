"""Conversion to TFLite, and its checks in the real interpreter."""

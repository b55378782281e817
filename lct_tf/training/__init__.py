"""Holds the training loop that clients and centralized training share, and the metrics."""

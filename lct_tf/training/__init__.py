"""Holds the training loop that clients and centralized training share, and its parts."""

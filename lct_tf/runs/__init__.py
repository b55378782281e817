"""Reads and writes the run folder: its configuration, checkpoints, metrics and results."""

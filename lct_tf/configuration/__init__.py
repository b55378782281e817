"""Resolves the given options into a run's configuration, data and splits."""

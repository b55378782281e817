"""Algorithms, round plans, the workers that run them, and the loop over rounds."""

"""Draws figures, and writes the HTML report of a run."""

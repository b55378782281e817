"""Benchmarks of the photos recipe."""

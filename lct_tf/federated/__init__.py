"""Holds the algorithms, round plans, clients' tasks, and the workers that run them."""

"""Holds the backends: simulated clients (locally or on Ray), real sites, and phones."""

"""Holds one absl binary for each command. It is installed as `lct_experiments`."""

"""The absl binaries, one a command. Installed as `lct_experiments`."""

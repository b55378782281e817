"""Holds the server and pages of `lct preview` and `lct serve --phones`, and opens ports."""

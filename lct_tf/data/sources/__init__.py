"""One reader a format, and the choice among them."""

"""Holds the only code that knows the formats of earlier releases.

`records` completes their JSON as it is read, `folders` rewrites a folder once, and `rows` finds
the images of a run that stored no table.
"""

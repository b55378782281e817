"""Defines the errors raised on purpose. Each message is complete without a traceback."""


class LctError(Exception):
    """Every error that this package raises on purpose derives from this one."""


class InputError(LctError):
    """A setting, path or file is wrong. Commands exit with status 2."""


class RunError(LctError):
    """The work failed on valid input, as with divergence or a full disk. The exit status is 1."""


class DivergenceError(RunError):
    """A loss or a weight stopped being finite."""

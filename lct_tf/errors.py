"""The errors that this project raises on purpose. Each message is complete without a traceback."""


class LctError(Exception):
    """Base of every error below."""


class InputError(LctError):
    """A setting, path or file is wrong. Commands exit with status 2."""


class RunError(LctError):
    """Sound input, but the work failed: divergence, a dead worker, a full disk. Status 1."""


class DivergenceError(RunError):
    """A loss or a weight stopped being finite."""

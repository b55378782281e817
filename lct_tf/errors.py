"""Defines the errors raised on purpose. Each message is complete without a traceback."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class LctError(Exception):
    """Every error that this package raises on purpose derives from this one."""


class InputError(LctError):
    """A setting, path or file is wrong. Commands exit with status 2."""


class RunError(LctError):
    """The work failed on valid input, as with divergence or a full disk. The exit status is 1."""


class DivergenceError(RunError):
    """A loss or a weight stopped being finite."""


class Reading(NamedTuple):
    """One way to read ambiguous input: the options that choose it, and when it is the right one."""

    options: Mapping[str, Any]
    condition: str
    has_one_class: bool = False  # Only a site's data, or new data, may have a single class.
    has_clients: bool = False

    @property
    def flags(self) -> list[str]:
        return [f"--{n}" if each is True else f"--{n}={each}" for n, each in self.options.items()]


class Question(InputError):
    """The input can be read in several ways, and the user has to choose."""

    def __init__(self, cause: str, readings: Iterable[Reading]) -> None:
        self.cause, self.readings = cause, list(readings)
        super().__init__(self.cause, self.readings)

    def __str__(self) -> str:
        return self.worded(lambda reading: reading.flags)

    def worded(self, arguments: Callable[[Reading], list[str]]) -> str:
        """Lists each reading with its `arguments`, quoted for a shell."""
        names = dict.fromkeys(f"--{name}" for each in self.readings for name in each.options)
        lines = [self.cause + f" Settle it with {' or '.join(names)}:" * bool(names)]
        for each in self.readings:
            lines += f"  If {each.condition}:", f"    {shlex.join(arguments(each))}"
        return "\n".join(lines)

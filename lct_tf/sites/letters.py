"""What passes between the coordinator and a site: a kind, some JSON, and named arrays.

A site never sends text of its own making. Where it cannot answer, it sends a key of `REASONS`.
"""

import dataclasses
import importlib.metadata
from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf import __version__, trees
from lct_tf.errors import InputError
from lct_tf.trees import Arrays

REFUSAL = "refusal"
REASONS = {
    "classes": "has a class that is not among --classes; its own screen names it",
    "version": "has another version of lct-tf or TensorFlow",
    "data": "cannot use its data, or no longer holds what it began with; its own screen says why",
    "code": "lacks this run's file.py:function files, which it must give as --code",
    "secure": "sends updates only through --secure_sum",
    "diverged": "got numbers that are not finite",
    "range": "has an update beyond the range of the secure sum",
    "step": "is out of step in the secure sum, as when a site drops out early",
    "size": "has an answer of an absurd size",
    "failed": "failed; its own screen says why",
}


@dataclasses.dataclass(frozen=True)
class Letter:
    kind: str
    terms: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    arrays: Arrays = dataclasses.field(default_factory=dict)


class CannotJoin(InputError):
    """Its message stays at the site, and only its reason is sent."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return CannotJoin, (str(self), self.reason)


def refusal(reason: str) -> Letter:
    return Letter(REFUSAL, {"reason": reason})


def versions() -> str:
    """These must be equal, since each end converts the model itself."""
    names = "tensorflow", "tensorflow_cpu"
    found = (each for name in names for each in importlib.metadata.distributions(name=name))
    return f"lct-tf {__version__} with TensorFlow {next(found).version.rpartition('.')[0]}"


def fault_of(letter: Letter, like: Arrays) -> str | None:
    """Why these are not finite arrays of the names, shapes and types of `like`, if they are not."""
    if letter.kind == REFUSAL:
        return REASONS.get(str(letter.terms.get("reason")), REASONS["failed"])
    found, wanted = (
        {name: (np.shape(each), np.asarray(each).dtype) for name, each in arrays.items()}
        for arrays in (letter.arrays, like)
    )
    if found != wanted:
        return "sent arrays of the wrong shape"
    if not trees.all_finite(letter.arrays):
        return "sent a value that is not finite"
    return None

"""Defines the messages between the coordinator and a site: a kind, JSON, and named arrays.

A site never sends text of its own making. Where it cannot answer, it sends a key of `REASONS`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.errors import InputError
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import registry
from lct_tf.trees import Arrays

REFUSAL = "refusal"
REASONS = {
    "classes": "has a class that is not among --classes; its own screen names it",
    "version": "has another version of lct-tf or TensorFlow",
    "data": "cannot use its data, or no longer holds what it began with; its own screen says why",
    "code": "lacks this run's file.py:function files, which it must give as --code",
    "secure": "sends updates only through --secure_sum",
    "consent": "has not given its --consent to this request",
    "frozen": "has lost the frozen weights, which it will be sent again",
    "diverged": "got numbers that are not finite",
    "range": "has an update beyond the range of the secure sum",
    "step": "is out of step in the secure sum, as when a site drops out early",
    "size": "has an answer of an absurd size",
    "failed": "failed; its own screen says why",
}
# These belong to the connection and not to a stage, so the site answers them without its worker.
DESCRIBE = Task(
    "describe", "the size, bit depth and number of images, and what the site consents to"
)
NOTICE = Task("notice", "that a notice was read")
FINISH = Task("finish", "that the model has arrived")
TASKS = registry() | {task.name: task for task in (DESCRIBE, NOTICE, FINISH)}
BY_CONSENT = [name for name, task in TASKS.items() if task.needs_consent]


@dataclasses.dataclass(frozen=True)
class Payload:
    kind: str
    terms: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    arrays: Arrays = dataclasses.field(default_factory=dict)

    @classmethod
    def request(cls, task: Task, inputs: Inputs) -> "Payload":
        """Builds a task's request. It omits model files, since a site runs no foreign code."""
        arrays = {k: v for k, v in inputs.items() if isinstance(v, np.ndarray | dict) and len(v)}
        terms = {k: v for k, v in inputs.items() if k not in arrays and not isinstance(v, bytes)}
        return cls(task.name, {"inputs": terms}, trees.flatten(arrays))

    def inputs(self) -> dict[str, Any]:
        names = {path.partition("/")[0] for path in self.arrays}
        found = {name: self.arrays.get(name, trees.branch(self.arrays, name)) for name in names}
        return {**self.terms["inputs"], **found}


class CannotJoin(InputError):
    """Stops a site. The message stays at the site, and only `reason` is sent."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return CannotJoin, (str(self), self.reason)


def refusal(reason: str) -> Payload:
    return Payload(REFUSAL, {"reason": reason})


def fault_of(payload: Payload, like: Arrays) -> str | None:
    """Returns what is wrong with a payload, or None if its arrays are finite and match `like`."""
    if payload.kind == REFUSAL:
        return REASONS.get(str(payload.terms.get("reason")), REASONS["failed"])
    found, wanted = (
        {name: (np.shape(each), np.asarray(each).dtype) for name, each in arrays.items()}
        for arrays in (payload.arrays, like)
    )
    if found != wanted:
        return "sent arrays of the wrong shape"
    if not trees.all_finite(payload.arrays):
        return "sent a value that is not finite"
    return None

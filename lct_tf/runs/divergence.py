"""Detects and reports a run that diverges."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from lct_tf.errors import DivergenceError
from lct_tf.settings import Settings

_TIMES_LOWEST = 3
_TIMES_GUESSING = 2


def not_finite(subject: str, number: int, settings: Settings) -> DivergenceError:
    unit = settings.round_name
    kept = f"The checkpoint of {unit} {number - 1} is intact. " if number > 1 else ""
    rate = "server_learning_rate" if settings.method.algorithm == "muon" else "learning_rate"
    return DivergenceError(
        f"{subject} stopped being finite in {unit} {number}. "
        f"{kept}Try a lower --{rate}, with a new --out."
    )


def divergence(
    records: Sequence[Mapping[str, Any]], settings: Settings, classes: int
) -> str | None:
    """Returns a warning if the last loss is far above both the lowest and that of guessing."""
    losses = {record["round"]: record["train_loss"] for record in records if "train_loss" in record}
    if not losses:
        return None
    lowest, last = min(losses, key=losses.__getitem__), max(losses)
    guessing = max(math.log(classes), 1) * max([1, *settings.training.listed_class_weights])
    if losses[last] <= max(_TIMES_LOWEST * losses[lowest], _TIMES_GUESSING * guessing):
        return None
    unit = settings.round_name
    return (
        f"Training diverged: the loss rose from {losses[lowest]:.3g} in {unit} {lowest} "
        f"to {losses[last]:.3g} in {unit} {last}."
    )

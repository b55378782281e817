"""Algorithms, one a file, each with a `build` function. Importing this does not load TensorFlow."""

import importlib
from typing import TYPE_CHECKING

from lct_tf.errors import InputError
from lct_tf.settings import TrainingSettings

if TYPE_CHECKING:
    from lct_tf.federated.algorithm import Algorithm

FEDERATED_ALGORITHMS = ("fedavg", "fedavgm")


def check_algorithm_name(name: str) -> None:
    if name not in FEDERATED_ALGORITHMS:
        known = ", ".join(FEDERATED_ALGORITHMS)
        raise InputError(f"--algorithm must be one of {known}, not {name!r}.")


def build_algorithm(name: str, training: TrainingSettings) -> "Algorithm":
    return importlib.import_module(f"{__name__}.{name}").build(training)

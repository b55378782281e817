"""Nested dictionaries of tensors, and their flat form, keyed by paths like `weights/trainable/x`.

Algorithms work on the nested form. Graphs, workers and checkpoints exchange the flat one.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

Tree = Mapping[str, Any]
Arrays = dict[str, np.ndarray]
Leaf = TypeVar("Leaf")


def flatten(tree: Tree) -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}/{path}": leaf for path, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def branch(flat: Mapping[str, Leaf], path: str) -> dict[str, Leaf]:
    """What lies under `path`, without that prefix."""
    prefix = path + "/"
    return {key.removeprefix(prefix): leaf for key, leaf in flat.items() if key.startswith(prefix)}


def all_finite(arrays: Arrays) -> bool:
    return all(
        np.isfinite(array).all()
        for array in map(np.asarray, arrays.values())
        if array.dtype.kind == "f"
    )


def total(parts: Iterable[Arrays]) -> Arrays:
    summed: Arrays = {}
    for part in parts:
        summed = {name: summed.get(name, 0) + array for name, array in part.items()}
    return summed


def norm(arrays: Arrays) -> float:
    return float(np.sqrt(sum(np.sum(np.square(each, dtype=float)) for each in arrays.values())))

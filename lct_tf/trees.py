"""Converts nested dictionaries of tensors to flat ones, keyed like `weights/trainable/x`.

Algorithms work on the nested form. Graphs, workers and checkpoints exchange the flat one.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Tree = Mapping[str, Any]
Arrays = dict[str, np.ndarray]


def flatten(tree: Tree) -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}/{path}": leaf for path, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def branch(flat: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Returns what lies under `path`, without that prefix."""
    prefix = path + "/"
    return {key.removeprefix(prefix): leaf for key, leaf in flat.items() if key.startswith(prefix)}


def all_finite(arrays: Arrays) -> bool:
    floats = (each for each in map(np.asarray, arrays.values()) if each.dtype.kind == "f")
    return all(np.isfinite(each).all() for each in floats)


def total(parts: Iterable[Arrays]) -> Arrays:
    summed: Arrays = {}
    for part in parts:
        summed = {name: summed.get(name, 0) + array for name, array in part.items()}
    return summed


def scaled(arrays: Arrays, factor: float) -> Arrays:
    return {name: array * np.float32(factor) for name, array in arrays.items()}


def size_in_bytes(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def norm(arrays: Arrays) -> float:
    return float(np.sqrt(sum(np.sum(np.square(each, dtype=float)) for each in arrays.values())))

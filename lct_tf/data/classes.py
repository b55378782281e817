"""One list of classes for all splits and clients."""

import re
from collections.abc import Sequence

import numpy as np

from lct_tf.errors import InputError


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key under which `2` comes before `10`."""
    parts = re.split("([0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def number_classes(
    labels: np.ndarray, class_names: Sequence[str] | None
) -> tuple[np.ndarray, list[str]]:
    """Each label as a position in the list of classes, and that list."""
    values, positions = np.unique(labels, return_inverse=True)
    if labels.dtype.kind == "U":
        found = [str(value) for value in values]
        names = list(class_names or sorted(found, key=natural_order))
        numbers = {name: number for number, name in enumerate(names)}
        if unknown := [name for name in found if name not in numbers]:
            raise InputError(f"The label {unknown[0]!r} is not among the class names.")
        return np.array([numbers[name] for name in found])[positions], names
    if values[0] < 0 and values.tolist() != [-1, 1]:
        raise InputError(f"Some labels are {values[0]}. Remove the examples that have no class.")
    if class_names is None:
        return positions, [str(value) for value in values]
    if values[0] >= 1 and values[-1] == len(class_names):
        return labels - 1, list(class_names)  # Counted from 1.
    if values[0] < 0 or values[-1] >= len(class_names):
        raise InputError(
            f"Labels run from {values[0]} to {values[-1]}, "
            f"but there are {len(class_names)} class names."
        )
    return labels, list(class_names)

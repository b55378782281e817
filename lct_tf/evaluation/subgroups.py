"""Sorts images into subgroups by a column of their sheet, such as sex or age."""

import re
from collections.abc import Sequence

import numpy as np

from lct_tf.data.names import folded, natural_order
from lct_tf.settings.learning import MOST_GROUPS

OTHER = "(other)"

_NUMBER = r"\d{1,15}(?:[.,]\d+)?"
_MOST_NUMBERS = 12  # More distinct numbers than this are cut into bands.


def masks(cells: np.ndarray, listed: Sequence[str]) -> dict[str, np.ndarray]:
    """Marks the images of each listed group, and then the rest. `40-60` has 40 but not 60."""
    values, value_of = np.unique(cells, return_inverse=True)
    places = [
        next((n for n, group in enumerate(listed) if _holds(group, value)), len(listed))
        for value in values
    ]
    place_of = np.array(places, int)[value_of]
    return {name: place_of == n for n, name in enumerate([*listed, OTHER])}


def found_in(cells: np.ndarray) -> list[str]:
    """Lists the commonest values, or round bands if nearly all are numbers."""
    values, counts = np.unique(cells[cells != ""], return_counts=True)
    numbers = [each for each in map(_number, values) if each is not None]
    if len(set(numbers)) > max(_MOST_NUMBERS, 0.8 * len(values)):
        from matplotlib.ticker import MaxNLocator

        high = max(numbers) * (1 + 1e-6)  # The highest must fall inside.
        edges = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(min(numbers), high)
        texts = [np.format_float_positional(round(each, 12), trim="-") for each in edges]
        return list(map("{}-{}".format, texts, texts[1:]))
    commonest = values[np.argsort(-counts, kind="stable")[:MOST_GROUPS]]
    return sorted(commonest.tolist(), key=natural_order)


def _holds(group: str, value: str) -> bool:
    band, number = re.fullmatch(f"({_NUMBER})-({_NUMBER})", group), _number(value)
    if band and number is not None:
        low, high = (float(each.replace(",", ".")) for each in band.groups())
        return low <= number < high
    return folded(group) == folded(value)


def _number(text: str) -> float | None:
    """Also reads an age as DICOM writes it, such as `058Y`."""
    match = re.fullmatch(rf"({_NUMBER}(?:[eE][-+]?\d\d?)?)Y?", text)
    return float(match[1].replace(",", ".")) if match else None

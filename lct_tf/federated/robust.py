"""Aggregation by order statistics, and the faults that it is meant for.

These need every client's message at once, so they run beside the plan's graphs, not in them.
"""

from collections.abc import Sequence

import numpy as np

from lct_tf.settings import AggregationSettings
from lct_tf.trees import Arrays


def merged(results: Sequence[Arrays], settings: AggregationSettings) -> Arrays:
    """The clients' results as that of one client. All count alike, as sizes can be lied about."""
    one = results[0] | {"weight": np.ones((), np.float32)}
    for path in results[0]:
        if path.startswith("message/"):
            one[path] = central_value(np.stack([each[path] for each in results]), settings)
        elif path.startswith("metrics/"):
            one[path] = np.sum([each[path] for each in results], axis=0)
    return one


def central_value(values: np.ndarray, settings: AggregationSettings) -> np.ndarray:
    """Of each coordinate, over the first axis."""
    cut = settings.cut_of(len(values))
    return np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0)


def silenced(result: Arrays) -> Arrays:
    """For a client whose numbers are not finite: no change, and no share in the metrics' means."""
    return {
        path: np.zeros_like(array) if path.startswith(("message/", "metrics/")) else array
        for path, array in result.items()
    }


def garbled(result: Arrays, seed: np.ndarray) -> Arrays:
    """With standard normal noise in place of the message."""
    random = np.random.RandomState(seed)
    return result | {
        path: random.standard_normal(array.shape).astype(array.dtype)
        for path, array in result.items()
        if path.startswith("message/")
    }

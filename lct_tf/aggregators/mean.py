"""Defines the interface of an aggregator, and the weighted mean."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from lct_tf import trees
from lct_tf.trees import Arrays

Weighted = tuple[Arrays, float]  # An update, and the weight that it has in the mean.


class Aggregator(Protocol):
    def encode(self, update: Arrays, weight: float) -> Weighted:
        """Prepares one update: at its client under a secure sum, and otherwise on arrival."""

    def reduce(self, encoded: Iterable[Weighted], zeros: Arrays) -> Arrays:
        """Combines the encoded updates, which have the shapes of `zeros`."""


class Mean:
    """Computes the weighted mean from a running sum, so it also works under a secure sum."""

    def encode(self, update: Arrays, weight: float) -> Weighted:
        return trees.scaled(update, weight), weight

    def reduce(self, encoded: Iterable[Weighted], zeros: Arrays) -> Arrays:
        total, weights = zeros, np.float32(0)
        for update, weight in encoded:
            total, weights = trees.total([total, update]), weights + np.float32(weight)
        return trees.scaled(total, float(np.float32(1) / weights) if weights else 0)

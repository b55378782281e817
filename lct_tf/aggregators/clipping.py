"""Bounds on the L2 norm of a client's whole update."""

import dataclasses
from collections.abc import Iterable

from lct_tf import trees
from lct_tf.aggregators.mean import Aggregator, Weighted
from lct_tf.trees import Arrays


@dataclasses.dataclass(frozen=True)
class Clipping:
    """Scales a larger update down to the norm."""

    norm: float
    inner: Aggregator

    def encode(self, update: Arrays, weight: float) -> Weighted:
        if (norm := trees.norm(update)) > self.norm:
            update = trees.scaled(update, self.factor(norm))
        return self.inner.encode(update, weight)

    def reduce(self, encoded: Iterable[Weighted], zeros: Arrays) -> Arrays:
        return self.inner.reduce(encoded, zeros)

    def factor(self, norm: float) -> float:
        return self.norm / norm


class Zeroing(Clipping):
    """Counts a larger update as no change."""

    def factor(self, norm: float) -> float:
        return 0

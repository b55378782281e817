"""Bounds the L2 norm of a client's whole update."""

import dataclasses
from collections.abc import Iterable

from lct_tf import trees
from lct_tf.aggregators.mean import Aggregator, Weighted
from lct_tf.trees import Arrays


@dataclasses.dataclass(frozen=True)
class Clipping:
    """Scales an update down to `norm` if its norm is larger."""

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
    """Replaces an update by zeros if its norm is larger than `norm`."""

    def factor(self, norm: float) -> float:
        return 0

"""The coordinate-wise median and trimmed mean, which hold all of a round's updates at once.

Yin, Chen, Ramchandran and Bartlett: "Byzantine-Robust Distributed Learning", 2018.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lct_tf.aggregators.mean import Weighted
from lct_tf.trees import Arrays


class TrimmedMean(NamedTuple):
    cut_of: Callable[[int], int]  # Given the number of clients, how many to trim at each end.

    def encode(self, update: Arrays, weight: float) -> Weighted:
        return update, 1  # A client could lie about its weight.

    def reduce(self, encoded: Iterable[Weighted], zeros: Arrays) -> Arrays:
        updates = [update for update, _ in encoded]
        kept = slice(cut := self.cut_of(len(updates)), len(updates) - cut)
        return {
            path: np.sort([update[path] for update in updates], axis=0)[kept].mean(axis=0)
            for path in zeros
        }

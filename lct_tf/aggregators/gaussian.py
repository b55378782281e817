"""The Gaussian mechanism of DP-FedAvg, for updates that are already clipped.

McMahan, Ramage, Talwar and Zhang: "Learning Differentially Private Recurrent Language Models",
2018.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lct_tf import trees
from lct_tf.aggregators.mean import Weighted
from lct_tf.trees import Arrays


class GaussianMean(NamedTuple):
    deviation: float  # The standard deviation of the noise on the sum.
    expected_clients: int  # The divisor, since the true number would show who took part.

    def encode(self, update: Arrays, weight: float) -> Weighted:
        return update, 1  # A weight would raise a client's influence above the clipping norm.

    def reduce(self, encoded: Iterable[Weighted], zeros: Arrays) -> Arrays:
        random = np.random.default_rng()  # The run's seed is no secret.
        noise = {path: random.normal(0, self.deviation, each.shape) for path, each in zeros.items()}
        total = trees.total(itertools.chain([noise], (update for update, _ in encoded)))
        return trees.scaled(total, 1 / self.expected_clients)

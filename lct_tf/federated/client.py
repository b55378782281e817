"""A client, which is the same object in a simulation's worker and at a real site."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lct_tf.data.partitions import Share
from lct_tf.federated.worker import Worker
from lct_tf.settings import Settings
from lct_tf.trees import Arrays

Examples = tuple[np.ndarray, np.ndarray]  # Images and labels.


class HeldOut(NamedTuple):
    """Images that a model is scored on, and any weight of each in the score."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None


class Shard(NamedTuple):
    """Which examples a client holds. It has no pixels, so it is cheap to hand to a worker."""

    number: int
    name: str
    own: Share
    held_out: HeldOut
    shared: Sequence[Share] = ()  # What the other clients gave it, under FedAvg-Share.
    is_simulated: bool = True


@dataclasses.dataclass(frozen=True)
class Client:
    worker: Worker
    shard: Shard
    kept: Arrays  # What earlier tasks left with it, as far as this task asked for that.

    @property
    def settings(self) -> Settings:
        return self.worker.job.config.settings

    def examples(self, positions: np.ndarray | None = None) -> Examples:
        """Returns its own training images and labels, or those at some positions."""
        share = self.shard.own if positions is None else self.shard.own.part(positions)
        return share.images(self.worker.images), share.labels

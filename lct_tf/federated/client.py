"""Defines a client, which is the same object in a simulation's worker and at a real site."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lct_tf.data.partitions import Share
from lct_tf.data.unlabelled import Unlabelled
from lct_tf.federated.sampling import drawn_positions
from lct_tf.federated.worker import Worker
from lct_tf.settings import Settings
from lct_tf.trees import Arrays

Examples = tuple[np.ndarray, np.ndarray]  # Images and labels.


class HeldOut(NamedTuple):
    """Images that a model is scored on, and any weight of each in the score."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None
    patients: np.ndarray = np.zeros(0, int)  # This and `groups` are set only at a real site.
    groups: np.ndarray = np.zeros(0, str)


class Shard(NamedTuple):
    """Says which examples a client holds. It has no pixels, so it is cheap to send."""

    number: int
    name: str
    own: Share
    held_out: HeldOut
    shared: Sequence[Share] = ()  # What the other clients gave it, under FedAvg-Share.
    is_simulated: bool = True
    # Each image's weight under --epsilon. A patient's weights add up to 1 over all clients.
    privacy_weights: np.ndarray = np.zeros(0)
    unlabelled: Unlabelled | None = None
    has_patients: bool = False  # The patient of every own image is known.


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

    def drawn(self, purpose: str, round_number: int) -> np.ndarray:
        """Draws the positions of the own examples that it trains on in a round."""
        shard, method = self.shard, self.settings.method
        return drawn_positions(len(shard.own.rows), method, purpose, round_number, shard.number)

    def training_data(
        self, positions: np.ndarray, weights: Arrays, others: Sequence[Examples] = ()
    ) -> Arrays:
        """Joins own examples and `others`, with any features of the frozen part."""
        worker = self.worker
        images, labels = map(np.concatenate, zip(self.examples(positions), *others, strict=True))
        data = {"images": images, "labels": labels}
        if weights and (views := worker.plan.traits.cached_views):
            model, extra = worker.with_frozen(weights), images[len(positions) :]

            def view(is_mirrored: bool) -> np.ndarray:
                own = worker.frozen_features(model, self.shard.own, is_mirrored)[positions]
                if not len(extra):
                    return own
                seen = extra[:, :, ::-1] if is_mirrored else extra
                return np.concatenate([own, model.frozen_features(seen)])

            data["features"] = np.stack([view(bool(each)) for each in range(views)])
        return data

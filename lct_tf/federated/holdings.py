"""What a client trains on: its own images, and any that are shared with it or generated for it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from lct_tf import seeds
from lct_tf.data.partitions import Partition, Share
from lct_tf.models import vae
from lct_tf.settings import Settings
from lct_tf.trees import Arrays


class Generated(NamedTuple):
    flat_images: np.ndarray
    labels: np.ndarray

    def images(self, all_images: np.ndarray) -> np.ndarray:
        return self.flat_images.reshape(-1, *all_images.shape[1:])


Part = Share | Generated


@dataclasses.dataclass(frozen=True)
class Holdings:
    partition: Partition
    settings: Settings
    vae_weights: Arrays | None = None
    teacher_logits: np.ndarray | None = None  # In the order of `partition.train`.

    def own(self, client: int) -> Share:
        return self.partition.share(client, self.settings.method.seed)

    def of(self, client: int, round_number: int, accuracy: float = 1) -> list[Part]:
        """`accuracy` is what the client reached in its last round."""
        parts: list[Part] = [self.own(client)]
        parts += [part for giver, part in enumerate(self.shared) if giver != client]
        extra, counts = self.settings.extra_data, self.partition.class_counts[client]
        wanted = extra.top_up if accuracy < extra.top_up_below else extra.top_up - counts.sum()
        if self.vae_weights and wanted > 0:
            labels = rarest_first(counts, self.partition.class_shares > 0, wanted)
            random = seeds.generator(self.settings.method.seed, "top-up", round_number, client)
            parts.append(Generated(vae.generate(self.vae_weights, labels, random), labels))
        return parts

    def teaching(self, client: int) -> Arrays:
        if self.teacher_logits is None:
            return {}
        start, end = self.partition.client_starts[client : client + 2]
        return {"teacher_logits": self.teacher_logits[start:end]}

    @functools.cached_property
    def shared(self) -> list[Share]:
        """What each client gives to all the others."""
        fraction, seed = self.settings.extra_data.shared_fraction, self.settings.method.seed
        return [
            self.own(n).part(
                seeds.generator(seed, "share", n).permutation(size)[: round(fraction * size)]
            )
            for n, size in enumerate(self.partition.client_sizes if fraction else [])
        ]


def rarest_first(counts: np.ndarray, is_known: np.ndarray, wanted: int) -> np.ndarray:
    """Labels that raise the client's smallest counts to one level."""
    known = np.flatnonzero(is_known)
    levels = counts[known, None] + np.arange(wanted)
    return known[np.argsort(levels, axis=None, kind="stable")[:wanted] // wanted]

"""Defines a partition, which assigns each training example to a client."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lct_tf import seeds
from lct_tf.data import limits, noise, partitioners
from lct_tf.data.dataset import Dataset, Splits
from lct_tf.errors import InputError
from lct_tf.settings import PartitionSettings

DEFAULT_CLIENTS = 10
_MOST_COMPARED = 500
_BATCH = 64


class Share(NamedTuple):
    """One client's examples, without the pixels, so that it is cheap to send."""

    rows: np.ndarray
    labels: np.ndarray
    image_noise: float
    noise_seed: tuple[int, int]

    def part(self, positions: np.ndarray) -> "Share":
        return self._replace(rows=self.rows[positions], labels=self.labels[positions])

    def images(self, all_images: np.ndarray) -> np.ndarray:
        return noise.degraded(all_images[self.rows], self.image_noise, self._random())

    def batches(self, all_images: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the same images a few at a time, for a client whose images would fill memory."""
        random = self._random()
        for rows in np.split(self.rows, range(_BATCH, len(self.rows), _BATCH)):
            yield noise.degraded(all_images[rows], self.image_noise, random)

    def _random(self) -> np.random.RandomState:
        seed, client = self.noise_seed
        return seeds.generator(seed, "image noise", client)


@dataclasses.dataclass(frozen=True)
class Partition(Splits):
    """Holds splits whose training rows are grouped by client."""

    train_labels: np.ndarray  # The labels that the clients train on, with any label noise.
    client_starts: np.ndarray  # Where each client begins in `train`, and where the last ends.
    client_names: np.ndarray
    class_counts: np.ndarray  # [clients, classes]
    image_noise: np.ndarray  # Each client's level.

    @classmethod
    def of_counts(
        cls, names: list[str], counts: np.ndarray, validation: int, test: int
    ) -> "Partition":
        """Describes remote clients. Its rows stand for images that are not here."""
        return cls(
            train=np.arange(counts.sum()),
            train_labels=np.concatenate([np.arange(len(row)).repeat(row) for row in counts]),
            client_starts=np.concatenate([[0], counts.sum(axis=1).cumsum()]),
            client_names=np.array(names),
            class_counts=counts.astype(np.int32),
            image_noise=np.zeros(len(names)),
            validation=np.arange(validation),
            test=np.arange(test),
        )

    @property
    def client_sizes(self) -> np.ndarray:
        return np.diff(self.client_starts)

    @functools.cached_property
    def class_shares(self) -> np.ndarray:
        return self.class_counts.sum(axis=0) / len(self.train)

    def share(self, client: int, seed: int) -> Share:
        span = slice(self.client_starts[client], self.client_starts[client + 1])
        level = float(self.image_noise[client])
        return Share(self.train[span], self.train_labels[span], level, (seed, client))

    def ks_statistic(self) -> float:
        """Returns the Kolmogorov-Smirnov distance of clients' labels, averaged over pairs."""
        counts = self.class_counts[:: -(-len(self.class_counts) // _MOST_COMPARED)]
        curves = np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)
        gaps = [np.abs(curves[:n] - curves[n]).max(axis=1) for n in range(1, len(curves))]
        return float(np.concatenate(gaps).mean()) if gaps else 0.0


def complete(settings: PartitionSettings, dataset: Dataset, splits: Splits) -> PartitionSettings:
    """Returns the settings with the kind of partition and the number of clients filled in."""
    owners = dataset.clients[splits.train]
    kind = settings.partition or ("natural" if dataset.client_names else "dirichlet")
    fixed = len(partitioners.VIT_FL_CLASSES.get(kind, []))
    if fixed and len(dataset.class_names) != 10:
        raise InputError(f"--partition={kind} needs 10 classes, not {len(dataset.class_names)}.")
    if kind == "natural":
        if owners.min() < 0:
            raise InputError(
                f"A natural partition needs a client for every image, and {np.sum(owners < 0):,} "
                f"training images of {dataset.name} have none. Or choose another --partition."
            )
        fixed = len(np.unique(owners))
    clients = fixed or settings.clients or min(DEFAULT_CLIENTS, len(owners))
    if settings.clients not in (None, clients):
        raise InputError(
            f"--clients={settings.clients}, but the {kind} partition of {dataset.name} has "
            f"{clients}. Choose another --partition, or sample with --clients_per_round."
        )
    if clients > len(owners):
        raise InputError(f"--clients={clients} is more than the {len(owners)} training images.")
    limits.CLIENT_CLASS_PAIRS.check(clients * len(dataset.class_names), "This partition")
    return dataclasses.replace(settings, partition=kind, clients=clients)


def partition_dataset(
    dataset: Dataset, splits: Splits, settings: PartitionSettings, seed: int
) -> Partition:
    settings = complete(settings, dataset, splits)
    clients, classes = settings.clients or DEFAULT_CLIENTS, len(dataset.class_names)
    labels = dataset.labels[splits.train]
    if settings.partition == "natural":
        present, owners = np.unique(dataset.clients[splits.train], return_inverse=True)
        names = np.array(dataset.client_names)[present]
    else:
        owners = _deal(labels, clients, settings, seeds.generator(seed, "partition"))
        names = np.array([f"client {number}" for number in range(1, clients + 1)])

    rates = noise.levels(settings.label_noise, clients)[owners]
    labels = noise.mislabelled(labels, rates, classes, seed)
    class_counts = np.zeros((clients, classes), np.int32)
    np.add.at(class_counts, (owners, labels), 1)
    sizes = class_counts.sum(axis=1)
    if sizes.min() == 0:
        raise InputError(
            f"--partition={settings.partition} leaves {np.sum(sizes == 0)} of {clients} clients "
            "without an image: their classes are too small to share."
        )
    order = np.argsort(owners, kind="stable")
    return Partition(
        train=splits.train[order],
        train_labels=labels[order],
        client_starts=np.concatenate([[0], np.cumsum(sizes)]),
        client_names=names,
        class_counts=class_counts,
        image_noise=noise.levels(settings.image_noise, clients),
        validation=splits.validation,
        test=splits.test,
    )


def _deal(
    labels: np.ndarray, clients: int, settings: PartitionSettings, random: partitioners.Random
) -> np.ndarray:
    if settings.partition == "iid":
        return partitioners.evenly(len(labels), clients, random)
    if settings.partition in ("dirichlet", "quantity"):
        groups = labels if settings.partition == "dirichlet" else np.zeros_like(labels)
        owners = partitioners.by_dirichlet(groups, clients, settings.beta, random)
        return partitioners.repaired(owners, clients, random)
    if settings.partition in partitioners.VIT_FL_CLASSES:
        held = partitioners.VIT_FL_CLASSES[settings.partition]
        return partitioners.by_classes(labels, held, random)
    classes, each = np.unique(labels), settings.classes_per_client
    if not each <= len(classes) <= each * clients:
        raise InputError(
            f"--classes_per_client={each} does not fit {len(classes)} classes and {clients} "
            f"clients: it must lie between {-(-len(classes) // clients)} and {len(classes)}."
        )
    held = partitioners.draw_classes(classes, clients, each, random)
    return partitioners.by_classes(labels, held, random)

"""Dealing the training examples to clients, each example to exactly one."""

import dataclasses
import logging

import numpy as np

from lct_tf import seeds
from lct_tf.data.dataset import Dataset
from lct_tf.data.splits import Splits, groups_of
from lct_tf.errors import InputError
from lct_tf.settings import PartitionSettings

_log = logging.getLogger(__name__)

DEFAULT_CLIENTS = 10
_FEWEST_EXAMPLES = 10


@dataclasses.dataclass(frozen=True)
class Partition:
    """Where every row of a dataset goes."""

    train: np.ndarray  # Client after client.
    client_starts: np.ndarray  # Where each begins in `train`, and where the last ends.
    client_names: np.ndarray
    class_counts: np.ndarray  # [clients, classes]
    validation: np.ndarray
    test: np.ndarray

    @property
    def client_sizes(self) -> np.ndarray:
        return np.diff(self.client_starts)

    def rows_of(self, client: int) -> np.ndarray:
        return self.train[self.client_starts[client] : self.client_starts[client + 1]]


def complete(settings: PartitionSettings, dataset: Dataset, splits: Splits) -> PartitionSettings:
    """The settings with the kind of partition and the number of clients decided."""
    owners = dataset.clients[splits.train]
    kind = settings.partition or ("natural" if owners.min() >= 0 else "dirichlet")
    clients = settings.clients or min(DEFAULT_CLIENTS, len(owners))
    if kind == "natural":
        if owners.min() < 0:
            raise InputError(
                f"--partition=natural needs a client for every image, and {np.sum(owners < 0)} "
                f"training images of {dataset.name} have none."
            )
        clients = len(np.unique(owners))
        if settings.clients not in (None, clients):
            raise InputError(
                f"--clients={settings.clients}, but {dataset.name} has {clients} natural clients. "
                "Choose another --partition, or sample with --clients_per_round."
            )
    if clients > len(owners):
        raise InputError(f"--clients={clients} is more than the {len(owners)} training images.")
    return dataclasses.replace(settings, partition=kind, clients=clients)


def partition_dataset(
    dataset: Dataset, splits: Splits, settings: PartitionSettings, seed: int
) -> Partition:
    settings = complete(settings, dataset, splits)
    clients = settings.clients or DEFAULT_CLIENTS
    labels = dataset.labels[splits.train]
    random = seeds.generator(seed, "partition")
    names = np.array([f"client {number}" for number in range(1, clients + 1)])
    if settings.partition == "natural":
        present, owners = np.unique(dataset.clients[splits.train], return_inverse=True)
        names = np.array(dataset.client_names)[present]
    elif settings.partition == "iid":
        owners = random.permutation(len(labels)) % clients
    else:
        owners = _repaired(
            dirichlet_owners(labels, clients, settings.beta, random), clients, random
        )

    class_counts = np.zeros((clients, len(dataset.class_names)), np.int32)
    np.add.at(class_counts, (owners, labels), 1)
    return Partition(
        train=splits.train[np.argsort(owners, kind="stable")],
        client_starts=np.concatenate([[0], np.cumsum(class_counts.sum(axis=1))]),
        client_names=names,
        class_counts=class_counts,
        validation=splits.validation,
        test=splits.test,
    )


def dirichlet_owners(
    labels: np.ndarray, clients: int, beta: float, random: np.random.RandomState
) -> np.ndarray:
    """Shares each class among the clients in proportions drawn from Dirichlet(beta)."""
    owners = np.empty(len(labels), np.int64)
    for rows in groups_of(labels):
        ends = np.rint(np.cumsum(_dirichlet(beta, clients, random)) * len(rows)).astype(int)
        owners[random.permutation(rows)] = np.repeat(np.arange(clients), np.diff(ends, prepend=0))
    return owners


def _dirichlet(beta: float, size: int, random: np.random.RandomState) -> np.ndarray:
    # In logarithms, because at a small beta every gamma variate can underflow to zero.
    logs = np.log(random.gamma(beta + 1, size=size)) - random.exponential(size=size) / beta
    shares = np.exp(logs - logs.max())
    return shares / shares.sum()


def _repaired(owners: np.ndarray, clients: int, random: np.random.RandomState) -> np.ndarray:
    """Tops up starved clients from the largest. Drawing again instead may never succeed."""
    fewest = max(1, min(_FEWEST_EXAMPLES, len(owners) // (2 * clients)))
    sizes = np.bincount(owners, minlength=clients)
    takers = np.repeat(np.arange(clients), np.maximum(fewest - sizes, 0))
    if len(takers):
        # An example's rank within its client: the highest ranks are the largest clients' surplus.
        ranks = np.empty(len(owners), np.int64)
        for rows in groups_of(owners):
            ranks[rows] = random.permutation(len(rows))
        owners[np.argsort(-ranks, kind="stable")[: len(takers)]] = takers
        _log.warning(
            "The draw left %d of %d clients with under %d examples, so %d were moved to them "
            "from the largest.",
            *(np.sum(sizes < fewest), clients, fewest, len(takers)),
        )
    return owners

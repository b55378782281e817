"""Implements the partitioning schemes. Each returns the client of every example."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from lct_tf.data.splits import groups_of

_log = logging.getLogger(__name__)

Random = np.random.RandomState

_FEWEST_EXAMPLES = 10

# ViT-FL's five CIFAR-10 clients. Its own files are not public in a safe form, so split 2 is rebuilt
# from its description: four clients of four classes, one of two, equal sizes, a KS of 0.65.
VIT_FL_CLASSES: dict[str, Sequence[Collection[int]]] = {
    "vitfl-1": [range(10)] * 5,
    "vitfl-2": [(0, 1, 2, 3), (0, 1, 4, 5), (2, 3, 8, 9), (4, 5, 8, 9), (6, 7)],
    "vitfl-3": [(0, 1), (2, 3), (4, 5), (6, 7), (8, 9)],
}


def evenly(count: int, clients: int, random: Random) -> np.ndarray:
    return random.permutation(count) % clients


def by_dirichlet(labels: np.ndarray, clients: int, beta: float, random: Random) -> np.ndarray:
    """Shares each class among the clients in proportions drawn from Dirichlet(beta)."""
    owners = np.empty(len(labels), np.int64)
    for rows in groups_of(labels):
        ends = np.rint(np.cumsum(_dirichlet(beta, clients, random)) * len(rows)).astype(int)
        owners[random.permutation(rows)] = np.repeat(np.arange(clients), np.diff(ends, prepend=0))
    return owners


def by_classes(labels: np.ndarray, held: Sequence[Collection[int]], random: Random) -> np.ndarray:
    """Shares each class equally among the clients that hold it."""
    owners = np.empty(len(labels), np.int64)
    sizes = np.zeros(len(held), int)
    for rows in groups_of(labels):
        holders = np.flatnonzero([labels[rows[0]] in classes for classes in held])
        neediest_first = holders[np.argsort(sizes[holders], kind="stable")]
        owners[random.permutation(rows)] = np.resize(neediest_first, len(rows))
        sizes += np.bincount(owners[rows], minlength=len(held))
    return owners


def draw_classes(classes: np.ndarray, clients: int, each: int, random: Random) -> list[set[int]]:
    """Draws each client's set of classes, so that all classes have about as many clients."""
    holders = np.zeros(len(classes))
    held = []
    for _ in range(clients):
        chosen = np.argsort(holders + random.uniform(size=len(classes)))[:each]
        holders[chosen] += 1
        held.append(set(classes[chosen].tolist()))
    return held


def repaired(owners: np.ndarray, clients: int, random: Random) -> np.ndarray:
    """Moves examples from the largest clients to those with too few, instead of redrawing."""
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


def _dirichlet(beta: float, size: int, random: Random) -> np.ndarray:
    # In logarithms, because at a small beta every gamma variate can underflow to zero.
    logs = np.log(random.gamma(beta + 1, size=size)) - random.exponential(size=size) / beta
    shares = np.exp(logs - logs.max())
    return shares / shares.sum()

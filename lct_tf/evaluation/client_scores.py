"""Computes each client's accuracy, and finds the worst."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition


def score_clients(
    answers: np.ndarray, rows: np.ndarray, dataset: Dataset, partition: Partition, is_natural: bool
) -> dict[str, Any]:
    """Computes accuracy on each client's own images among `rows`, or else on its class mix."""
    labels, owners = dataset.labels[rows], dataset.clients[rows]
    hits = answers == labels
    has_own = is_natural and bool(np.any(owners >= 0))
    if has_own:
        names, length = dataset.client_names, len(dataset.client_names)
        totals = np.bincount(owners[owners >= 0], minlength=length)
        correct = np.bincount(owners[owners >= 0], hits[owners >= 0], length)
    else:
        names, length = partition.client_names.tolist(), len(dataset.class_names)
        counts = np.bincount(labels, minlength=length)
        totals = partition.class_counts @ (counts > 0).astype(int)
        correct = partition.class_counts @ (np.bincount(labels, hits, length) / counts.clip(1))
    return client_scores(names, totals, correct, has_own)


def client_scores(
    names: Iterable[str], totals: Iterable[int], correct: Iterable[float], has_own: bool = True
) -> dict[str, Any]:
    by_client: list[dict[str, Any]] = [
        {
            "client": name,
            "examples": int(total),
            "accuracy": float(right / total) if total else None,
        }
        for name, total, right in zip(names, totals, correct, strict=True)
    ]
    scored = [each for each in by_client if each["examples"]]
    return {
        "client_basis": "own images" if has_own else "class mix",
        "worst_client": min(scored, key=lambda each: each["accuracy"], default=None),
        "by_client": by_client,
    }

"""Scoring a run's model on one of its splits."""

from typing import Any

import numpy as np

from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition
from lct_tf.settings import Settings
from lct_tf.training.scores import score, score_clients


def all_scores(
    logits: np.ndarray,
    rows: np.ndarray,
    dataset: Dataset,
    partition: Partition,
    settings: Settings,
) -> dict[str, Any]:
    counts, positive = partition.class_counts.sum(axis=0), settings.scoring.positive_class
    overall = score(logits, dataset.labels[rows], dataset.class_names, counts, positive)
    # Central training has one client, but the data's own sites are still worth a look.
    is_natural = settings.partition.partition == "natural" or settings.is_central
    return overall | score_clients(logits.argmax(axis=1), rows, dataset, partition, is_natural)

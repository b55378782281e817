"""Divides a dataset into splits and clients, and warns of any problems with them."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from lct_tf.configuration import lineage
from lct_tf.data import duplicates
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import announce
from lct_tf.data.partitions import Partition, partition_dataset
from lct_tf.data.splits import Splits, split_dataset
from lct_tf.settings import Settings

_log = logging.getLogger(__name__)


class Division(NamedTuple):
    splits: Splits
    partition: Partition
    history: SplitHistory  # These splits, with those of the runs that came before.
    warnings: list[str]


def divide(dataset: Dataset, settings: Settings) -> Division:
    announce(dataset)
    history, unknown = lineage.inherited(settings, dataset)
    lineage.announce(history, dataset)
    splits = split_dataset(dataset, settings.splits, settings.method.seed, history)
    partition = partition_dataset(dataset, splits, settings.partition, settings.method.seed)
    warnings = [
        *unknown,
        *lineage.warnings(history, dataset, splits),
        *duplicates.warnings(dataset, splits),
        *_absent_classes(dataset, splits),
    ]
    for warning in warnings:
        _log.warning("%s", warning)
    history += SplitHistory.of(dataset, splits)
    return Division(splits, partition, history, [*dataset.warnings, *warnings])


def _absent_classes(dataset: Dataset, splits: Splits) -> Iterator[str]:
    purposes = {"training": splits.train, "validation": splits.validation, "test": splits.test}
    for purpose, rows in purposes.items():
        present = set(dataset.labels[rows].tolist())
        absent = [name for n, name in enumerate(dataset.class_names) if n not in present]
        if present and absent:
            more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
            yield f"No {purpose} image has the class {str(absent[:5])[1:-1]}{more}."

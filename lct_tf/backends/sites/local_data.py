"""Loads a site's own images, in the classes and at the size that the coordinator asks for."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf.backends.sites.messages import CannotJoin
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import load_part
from lct_tf.data.partitions import Partition, partition_dataset
from lct_tf.data.splits import Splits, patient_shares, patients_of, split_dataset
from lct_tf.federated.client import HeldOut, Shard
from lct_tf.settings import DataSettings, PartitionSettings, SplitSettings
from lct_tf.trees import Arrays

BIT_DEPTHS = np.arange(8, 17)


@dataclasses.dataclass(frozen=True)
class LocalData:
    dataset: Dataset
    partition: Partition  # It has a single client.

    @classmethod
    def drawn(
        cls,
        dataset: Dataset,
        resplit: bool,
        terms: Mapping[str, Any],
        history: SplitHistory | None = None,
    ) -> "LocalData":
        settings = SplitSettings(
            terms["test_fraction"],
            terms["validation_fraction"],
            terms["confidence_images"],
            resplit=resplit,
            group_duplicates=terms["group_duplicates"],
            independent_splits=terms["independent_splits"],
        )
        splits = split_dataset(dataset, settings, terms["seed"], history, needs_test=False)
        return cls.of(dataset, splits)

    @classmethod
    def of(cls, dataset: Dataset, splits: Splits) -> "LocalData":
        clients = np.zeros_like(dataset.clients)
        own = dataclasses.replace(dataset, clients=clients, client_names=[""])
        return cls(dataset, partition_dataset(own, splits, PartitionSettings(), seed=0))

    @property
    def splits(self) -> Splits:
        partition = self.partition
        return Splits(np.sort(partition.train), partition.validation, partition.test)

    @property
    def history(self) -> SplitHistory:
        return SplitHistory.of(self.dataset, self.partition)

    @property
    def has_patients(self) -> bool:
        return bool(self.dataset.patients[self.partition.train].min() >= 0)

    def shard(self, number: int, name: str, seed: int, split: str = "test") -> Shard:
        dataset = self.dataset
        rows = np.arange(len(dataset.labels)) if split == "all" else getattr(self.partition, split)
        facts = patients_of(dataset, False)[rows], dataset.cells("group")[rows]
        held_out = HeldOut(rows, dataset.labels[rows], None, *facts)
        own, weights = self.partition.share(0, seed), patient_shares(dataset, self.partition.train)
        shard = Shard(number, name, own, held_out, is_simulated=False, privacy_weights=weights)
        return shard._replace(has_patients=self.has_patients)

    def described(self) -> Arrays:
        partition = self.partition
        return {
            "image_shape": np.array(self.dataset.image_shape, np.int64),
            "image_depths": np.isin(BIT_DEPTHS, self.dataset.bit_depths),
            "class_counts": partition.class_counts[0].astype(np.int64),
            "held_out": np.array([len(partition.validation), len(partition.test)], np.int64),
        }


def as_agreed(data: DataSettings, terms: Mapping[str, Any]) -> DataSettings:
    return dataclasses.replace(data, image_size=terms["image_size"], max_crop=terms["max_crop"])


def load(data: DataSettings, terms: Mapping[str, Any]) -> Dataset:
    dataset, size = load_part(as_agreed(data, {**terms, "image_size": None})), terms["image_size"]
    if size and dataset.image_shape[:2] != (size, size):
        dataset = load_part(as_agreed(data, terms))
    return in_classes(dataset, terms)


def in_classes(dataset: Dataset, terms: Mapping[str, Any]) -> Dataset:
    dataset, unknown = dataset.in_classes(wanted := terms["classes"])
    if unknown:
        raise CannotJoin(
            f"This site has the classes {unknown[:10]}, and the run only {list(wanted)}. "
            "Rename or remove them, and join again.",
            "classes",
        )
    return dataset

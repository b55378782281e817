"""Records which split each image and patient had in earlier runs, so later runs can keep it."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lct_tf import files
from lct_tf.data.dataset import Dataset, Splits
from lct_tf.data.pixels import Size
from lct_tf.data.source import Split
from lct_tf.files import reading


@dataclasses.dataclass(frozen=True)
class SplitHistory:
    """Maps the digests of images and patient ids to the split that each has had.

    Train outranks validation, and that outranks test. A digest depends on the size and crop.
    """

    digests: np.ndarray  # Sorted and distinct.
    splits: np.ndarray
    sizes: frozenset[Size] = frozenset()  # The sizes at which the images were read.
    max_crops: frozenset[float] = frozenset()

    @classmethod
    def empty(cls) -> "SplitHistory":
        return cls(np.zeros(0, np.uint64), np.zeros(0, np.int8))

    @classmethod
    def of(cls, dataset: Dataset, splits: Splits) -> "SplitHistory":
        by_row = splits.by_row(len(dataset.labels))
        # An image that the data itself puts in both train and test keeps its test copy.
        given = dataset.digests[(by_row == Split.TEST) & (dataset.splits == Split.TEST)]
        splits_kept = np.where(np.isin(dataset.digests, given), Split.TEST, by_row)
        images = cls._deduplicated(dataset.digests, splits_kept)
        named = dataset.patients >= 0
        patients = cls._deduplicated(_patient_digests(dataset)[named], by_row[named])
        sizes, max_crops = frozenset([dataset.image_shape[:2]]), frozenset([dataset.max_crop])
        return dataclasses.replace(images + patients, sizes=sizes, max_crops=max_crops)

    @classmethod
    def read(cls, path: Path) -> "SplitHistory":
        with reading(path), np.load(path) as stored:
            sizes = frozenset((height, width) for height, width in stored["sizes"].tolist())
            max_crops = frozenset(map(float, stored.get("max_crops", [1])))
            return cls(stored["digests"], stored["splits"], sizes, max_crops)

    def write(self, path: Path) -> None:
        listed = {"sizes": sorted(self.sizes), "max_crops": sorted(self.max_crops)}
        files.write_arrays(path, vars(self) | listed)

    def __add__(self, other: "SplitHistory") -> "SplitHistory":
        digests = np.concatenate([self.digests, other.digests])
        both = self._deduplicated(digests, np.concatenate([self.splits, other.splits]))
        sizes, max_crops = self.sizes | other.sizes, self.max_crops | other.max_crops
        return dataclasses.replace(both, sizes=sizes, max_crops=max_crops)

    def at_size_of(
        self, dataset: Dataset, read_at: Callable[[int, float], Dataset]
    ) -> "SplitHistory":
        """Adds the digests that known images have in `dataset`.

        `read_at` reads that dataset again, given another side and `max_crop`.
        """
        history = self
        for size, max_crop in itertools.product(self.sizes, self.max_crops):
            is_cropped_alike = max_crop == dataset.max_crop or size[0] != size[1]
            if size != dataset.image_shape[:2] or not is_cropped_alike:
                then = read_at(size[0], max_crop)
                history += self._deduplicated(dataset.digests, history.of_images(then))
        return history

    def of_images(self, dataset: Dataset) -> np.ndarray:
        """Gives each image's earlier split, or `UNASSIGNED` for a new one."""
        return self._looked_up(dataset.digests)

    def of_patients(self, dataset: Dataset) -> np.ndarray:
        """Gives the earlier split of each image's patient, or `UNASSIGNED`."""
        found = self._looked_up(_patient_digests(dataset))
        return np.where(dataset.patients >= 0, found, Split.UNASSIGNED)

    def _looked_up(self, digests: np.ndarray) -> np.ndarray:
        splits = np.full(len(digests), Split.UNASSIGNED, np.int8)
        known = np.isin(digests, self.digests)
        splits[known] = self.splits[np.searchsorted(self.digests, digests[known])]
        return splits

    @classmethod
    def _deduplicated(cls, digests: np.ndarray, splits: np.ndarray) -> "SplitHistory":
        rows = np.flatnonzero(splits != Split.UNASSIGNED)
        rows = rows[np.argsort(splits[rows], kind="stable")]
        distinct, first = np.unique(digests[rows], return_index=True)
        return cls(distinct, splits[rows[first]].astype(np.int8))


def _patient_digests(dataset: Dataset) -> np.ndarray:
    """Hashes each image's patient together with its client, since clients may reuse ids."""
    clients, patients = [*dataset.client_names, ""], [*dataset.patient_names, ""]
    codes = (dataset.patients + 1).astype(np.int64) * len(clients) + dataset.clients + 1
    pairs, pair_of = np.unique(codes, return_inverse=True)
    names = (
        json.dumps([clients[pair % len(clients) - 1], patients[pair // len(clients) - 1]])
        for pair in pairs.tolist()
    )
    digests = b"".join(hashlib.sha256(name.casefold().encode()).digest()[:8] for name in names)
    return np.frombuffer(digests, "<u8")[pair_of]

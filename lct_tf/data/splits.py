"""Train, validation and test: as the data gives them, or drawn from the seed."""

import dataclasses

import numpy as np

from lct_tf import seeds
from lct_tf.data.dataset import Dataset
from lct_tf.data.source import Split
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings


@dataclasses.dataclass(frozen=True)
class Splits:
    """Rows of the dataset."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_dataset(dataset: Dataset, settings: DataSettings, seed: int) -> Splits:
    splits = np.where(dataset.splits == Split.UNASSIGNED, Split.TRAIN, dataset.splits)
    if not np.any(splits == Split.TEST):
        rows = np.flatnonzero(splits == Split.TRAIN)
        random = seeds.generator(seed, "test split")
        splits[_hold_out(dataset, rows, settings.test_fraction, random)] = Split.TEST
    train, validation, test = (
        np.flatnonzero(splits == split) for split in (Split.TRAIN, Split.VALIDATION, Split.TEST)
    )
    if not len(train) or not len(test):
        lacking = "test" if len(train) else "train"
        raise InputError(f"{dataset.name} has no images to {lacking} on ({len(splits)} in all).")
    return Splits(train, validation, test)


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct key, in key order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _hold_out(
    dataset: Dataset, rows: np.ndarray, fraction: float, random: np.random.RandomState
) -> np.ndarray:
    """That share of each client, and within it as near that share of each class as can be."""
    held = [rows[:0]]
    for group in groups_of(dataset.clients[rows]) if len(rows) else []:
        shuffled = random.permutation(rows[group])
        by_class = shuffled[np.argsort(dataset.labels[shuffled], kind="stable")]
        count = min(max(round(len(group) * fraction), 1), len(group) - 1)
        evenly_spaced = (np.arange(count) + random.uniform()) * len(group) / max(count, 1)
        held.append(by_class[evenly_spaced.astype(int)])
    return np.concatenate(held)

"""Train, validation and test: as the data gives them, or drawn from the seed."""

import dataclasses

import numpy as np

from lct_tf import seeds
from lct_tf.data.dataset import Dataset
from lct_tf.data.source import Split
from lct_tf.errors import InputError
from lct_tf.settings import SplitSettings


@dataclasses.dataclass(frozen=True)
class Splits:
    """Rows of the dataset."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_dataset(dataset: Dataset, settings: SplitSettings, seed: int) -> Splits:
    """Splits patients, not images; an image without a patient stands for itself."""
    people = dataset.patients.astype(np.int64)
    if settings.local_patient_ids:
        people = people * (len(dataset.client_names) + 1) + dataset.clients + 1
    keys = np.where(
        dataset.patients >= 0, people, max(people.max(), 0) + 1 + np.arange(len(people))
    )
    _, first_rows, patient_of = np.unique(keys, return_index=True, return_inverse=True)
    splits = np.full(len(first_rows), Split.TRAIN)
    if not settings.resplit:
        _take_given(dataset, patient_of, splits)

    # A patient's rarest class stands for them, so that rare classes reach every split.
    labels = np.zeros(len(first_rows), int)
    rarest_last = np.argsort(-np.bincount(dataset.labels)[dataset.labels], kind="stable")
    labels[patient_of[rarest_last]] = dataset.labels[rarest_last]
    for split, fraction in (
        (Split.TEST, settings.test_fraction),
        (Split.VALIDATION, settings.validation_fraction),
    ):
        pool = np.flatnonzero(splits == Split.TRAIN)
        if fraction and len(pool) and not np.any(splits == split):
            random = seeds.generator(seed, f"{split.name.lower()} split")
            held = _hold_out(labels[pool], dataset.clients[first_rows[pool]], fraction, random)
            if not len(held):
                raise InputError(
                    f"{dataset.name} is too small for a {split.name.lower()} split: it has "
                    f"{len(pool)} {'patients' if dataset.patient_names else 'images'} to draw from."
                )
            splits[pool[held]] = split

    train, validation, test = (
        np.flatnonzero(splits[patient_of] == split)
        for split in (Split.TRAIN, Split.VALIDATION, Split.TEST)
    )
    if not len(train):
        raise InputError(f"No image of {dataset.name} is for training. --resplit draws new splits.")
    if most := settings.most_images:
        draw = seeds.generator(seed, "trial").permutation
        return Splits(*(np.sort(draw(rows)[:most]) for rows in (train, validation, test)))
    return Splits(train, validation, test)


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct key, in key order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _take_given(dataset: Dataset, patient_of: np.ndarray, splits: np.ndarray) -> None:
    rows = np.flatnonzero(dataset.splits != Split.UNASSIGNED)
    splits[patient_of[rows]] = dataset.splits[rows]
    leaks = rows[splits[patient_of[rows]] != dataset.splits[rows]]
    if len(leaks):
        one, other = sorted([dataset.splits[leaks[0]], splits[patient_of[leaks[0]]]])
        raise InputError(
            f"The patient {dataset.patient_names[dataset.patients[leaks[0]]]!r} is in both the "
            f"{Split(one).name.lower()} and the {Split(other).name.lower()} split "
            f"({len(np.unique(patient_of[leaks]))} patients are in two), which would flatter the "
            "scores. Mend the splits, or draw new ones with --resplit. If each client numbers its "
            "own patients, give --local_patient_ids."
        )


def _hold_out(
    labels: np.ndarray, clients: np.ndarray, fraction: float, random: np.random.RandomState
) -> np.ndarray:
    """That share of each client, and within it as near that share of each class as can be."""
    is_tiny = np.bincount(clients + 1)[clients + 1] * fraction < 1  # These are drawn from together.
    is_held = np.zeros(len(labels), bool)
    for group in groups_of(np.where(is_tiny, -1, clients)):
        shuffled = random.permutation(group)
        by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        count = min(max(round(len(group) * fraction), 1), len(group) - 1)
        evenly_spaced = (np.arange(count) + random.uniform()) * len(group) / max(count, 1)
        is_held[by_class[evenly_spaced.astype(int)]] = True
    for members in groups_of(labels):
        if is_held[members].all():  # Every class keeps something to learn from.
            is_held[members[0]] = False
    return np.flatnonzero(is_held)

"""Splits a dataset into train, validation and test, as the data says or drawn from the seed."""

import functools
import hashlib

import numpy as np

from lct_tf import seeds
from lct_tf.data.dataset import Dataset, Splits
from lct_tf.data.history import SplitHistory
from lct_tf.data.names import folded
from lct_tf.data.source import Split
from lct_tf.data.twins import near_duplicates
from lct_tf.errors import InputError
from lct_tf.settings import SplitSettings

CONFIDENCE_SHARE, _FEWEST_TO_SPARE = 0.1, 100  # The share is of the training images.


def split_dataset(
    dataset: Dataset,
    settings: SplitSettings,
    seed: int,
    history: SplitHistory | None = None,
    needs_test: bool = True,
) -> Splits:
    """Keeps the data's own splits and those of `history`, and draws whatever is missing.

    What is drawn is a group: all images of a patient, and all duplicates of those. One small site
    among several may draw no test image under `independent_splits`, and so has no `needs_test`.
    """
    patient_of = patients_of(dataset, settings.local_patient_ids)
    given = _given(dataset, patient_of, settings.resplit)
    if settings.independent_splits:
        drawn = _draw_independently(dataset, settings, seed, given, history or SplitHistory.empty())
        if needs_test and not len(drawn.test):
            raise InputError(
                f"{dataset.name} is too small for a test split: no new image was drawn for it. "
                "Give more images, or a larger --test_fraction."
            )
        return drawn
    group_of = patient_of
    if settings.group_duplicates:
        group_of = _with_duplicates(patient_of, dataset, given)
    draw = functools.partial(_draw, dataset, settings, seed, given)
    nothing_known = np.full(len(given), Split.UNASSIGNED)
    try:
        splits = draw(group_of, nothing_known)
    except InputError:  # There may be too few distinct images. The duplicates then get a warning.
        group_of, splits = patient_of, draw(patient_of, nothing_known)
    if history is None:
        return splits
    earlier = _earlier(dataset, given, history)
    is_strict = bool(settings.confidence_images and not settings.validation_fraction)
    is_seen = is_strict and np.any((earlier == Split.TRAIN)[splits.validation])
    return splits if _agrees(splits, earlier) and not is_seen else draw(group_of, earlier)


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """Returns the positions of each distinct key, in key order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def patient_shares(dataset: Dataset, rows: np.ndarray, are_local: bool = False) -> np.ndarray:
    """Weighs each of these images by one over the number of them that its patient has."""
    patients = patients_of(dataset, are_local)[rows]
    return 1 / np.bincount(patients)[patients]


def patients_of(dataset: Dataset, are_local: bool) -> np.ndarray:
    """Returns each image's patient number. An image without a patient gets its own."""
    people = dataset.patients.astype(np.int64)
    if are_local:
        people = people * (len(dataset.client_names) + 1) + dataset.clients + 1
    alone = max(people.max(), 0) + 1 + np.arange(len(people))
    return np.unique(np.where(dataset.patients >= 0, people, alone), return_inverse=True)[1]


def _with_duplicates(patient_of: np.ndarray, dataset: Dataset, given: np.ndarray) -> np.ndarray:
    """Numbers the groups of patients who are linked by identical or nearly identical images."""
    _, first, image_of = np.unique(dataset.digests, return_index=True, return_inverse=True)
    pairs = np.stack([np.arange(len(image_of)), first[image_of]], axis=1)
    if dataset.has_files or Split.TEST not in given:  # Skipped for arrays with a test split.
        pairs = np.concatenate([pairs, near_duplicates(dataset)])
    one, other = patient_of[pairs].T.astype(np.int32)
    if np.array_equal(one, other):
        return patient_of
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(one), bool), (one, other)), shape=[patient_of.max() + 1] * 2)
    return csgraph.connected_components(links, directed=False)[1][patient_of]


def _given(dataset: Dataset, patient_of: np.ndarray, resplit: bool) -> np.ndarray:
    """Gives each image the split that the data names for it or for its patient, if any."""
    stated = np.full(len(patient_of), Split.UNASSIGNED) if resplit else dataset.splits
    given = _first_in_group(stated, patient_of)
    if len(leaks := np.flatnonzero(stated > given)):
        raise InputError(
            f"The patient {dataset.patient_names[dataset.patients[leaks[0]]]!r} is in both the "
            f"{Split(given[leaks[0]]).name.lower()} and the {Split(stated[leaks[0]]).name.lower()} "
            f"split ({len(np.unique(patient_of[leaks]))} patients are in two), which would flatter "
            "the scores. Mend the splits, or draw new ones with --resplit. If each client numbers "
            "its own patients, give --local_patient_ids."
        )
    return given


def _earlier(dataset: Dataset, given: np.ndarray, history: SplitHistory) -> np.ndarray:
    """Gives each image the split that it had in earlier runs, or else that its patient had."""
    # Another dataset may reuse the ids, so the data's own splits take precedence.
    patients = np.where(given > Split.TRAIN, Split.UNASSIGNED, history.of_patients(dataset))
    images = history.of_images(dataset)
    return np.where(images == Split.UNASSIGNED, patients, images)


def _first_in_group(splits: np.ndarray, group_of: np.ndarray) -> np.ndarray:
    """Gives each image the first of train, validation and test that its group has, if any."""
    first = np.full(group_of.max() + 1, Split.UNASSIGNED, np.int8)
    for split in Split.TEST, Split.VALIDATION, Split.TRAIN:
        first[group_of[splits == split]] = split
    return first[group_of]


def _agrees(splits: Splits, earlier: np.ndarray) -> bool:
    """Tells whether no image has changed split. A run may lack a validation split."""
    now = splits.by_row(len(earlier))
    has_moved = (earlier != now) & (earlier != Split.UNASSIGNED) & (now != Split.UNASSIGNED)
    if not (len(splits.validation) and np.any(earlier == Split.VALIDATION)):
        has_moved &= (earlier == Split.TEST) | (now == Split.TEST)
    return not has_moved.any()


def _draw(
    dataset: Dataset,
    settings: SplitSettings,
    seed: int,
    given: np.ndarray,
    group_of: np.ndarray,
    earlier: np.ndarray,
) -> Splits:
    earlier = _first_in_group(earlier, group_of)
    splits = np.where(given == Split.UNASSIGNED, _first_in_group(given, group_of), given)
    was_trained_on = (splits == Split.TEST) & (earlier == Split.TRAIN)
    splits[(splits == Split.UNASSIGNED) | was_trained_on] = Split.TRAIN
    for split, fraction in (
        (Split.TEST, settings.test_fraction),
        (Split.VALIDATION, settings.validation_fraction),
    ):
        left, is_optional = np.sum(splits == Split.TRAIN), not fraction
        if is_optional and left >= _FEWEST_TO_SPARE:
            fraction = min(CONFIDENCE_SHARE, settings.confidence_images / left)
        if not fraction or np.any(splits == split) or not left:
            continue
        is_free = ~np.isin(group_of, group_of[splits != Split.TRAIN])
        splits[(splits == Split.TRAIN) & (earlier == split)] = split
        # Otherwise any image may be drawn for validation.
        if split == Split.TEST or is_optional or np.any(earlier == split):
            is_free &= earlier == Split.UNASSIGNED
        random = seeds.generator(seed, f"{split.name.lower()} split")
        held = _held_groups(dataset, group_of, is_free, fraction, random)
        is_held = np.isin(group_of, held)
        if not is_optional or _can_spare(dataset.clients, splits == Split.TRAIN, is_held):
            splits[is_held] = split
        if not (is_optional or np.any(splits == split)):
            unit = "patients" if dataset.patient_names else "images"
            which = " that the earlier run did not see" * bool(np.any(earlier >= 0))
            raise InputError(
                f"{dataset.name} is too small for a {split.name.lower()} split: it has "
                f"{len(np.unique(group_of[is_free]))} {unit}{which} to draw from."
            )
    return _as_rows(dataset, settings, seed, splits)


def _draw_independently(
    dataset: Dataset, settings: SplitSettings, seed: int, given: np.ndarray, history: SplitHistory
) -> Splits:
    """Draws from a hash of each patient's id, or else of the image, and from nothing else.

    Differential privacy needs this: adding or removing one of them must not move another.
    """
    owners = [*dataset.client_names, ""] if settings.local_patient_ids else None
    identities = [
        (owners and folded(owners[client]), folded(dataset.patient_names[patient]))
        if patient >= 0
        else digest
        for client, patient, digest in zip(
            dataset.clients, dataset.patients, dataset.digests.tolist(), strict=True
        )
    ]
    splits = np.where(given == Split.UNASSIGNED, Split.TRAIN, given)
    spared = CONFIDENCE_SHARE * bool(settings.confidence_images)
    patient_of = patients_of(dataset, settings.local_patient_ids)
    earlier = _first_in_group(_earlier(dataset, given, history), patient_of)
    splits[(splits == Split.TEST) & (earlier == Split.TRAIN)] = Split.TRAIN
    for split, fraction in (
        (Split.TEST, settings.test_fraction),
        (Split.VALIDATION, settings.validation_fraction or spared),
    ):
        if not fraction or split in splits:
            continue
        keys = (ascii((seed, split.name, each)).encode() for each in identities)
        draws = np.frombuffer(b"".join(hashlib.sha256(key).digest()[:4] for key in keys), "<u4")
        is_held = np.where(earlier < 0, draws < fraction * 2**32, earlier == split)
        splits[(splits == Split.TRAIN) & is_held] = split
    return _as_rows(dataset, settings, seed, splits)


def _as_rows(dataset: Dataset, settings: SplitSettings, seed: int, splits: np.ndarray) -> Splits:
    rows = [np.flatnonzero(splits == each) for each in (Split.TRAIN, Split.VALIDATION, Split.TEST)]
    if not len(rows[0]):
        raise InputError(f"No image of {dataset.name} is for training. --resplit draws new splits.")
    if most := settings.most_images:
        shuffled = seeds.generator(seed, "trial").permutation
        rows = [np.sort(shuffled(each)[:most]) for each in rows]
    return Splits(*rows)


def _can_spare(clients: np.ndarray, is_training: np.ndarray, is_held: np.ndarray) -> bool:
    """Tells whether an optional hold-out is small enough, and leaves every site some images."""
    takes_a_site = set(clients[is_held]) - set(clients[is_training & ~is_held])
    return is_held.sum() <= 2 * CONFIDENCE_SHARE * is_training.sum() and not takes_a_site


def _held_groups(
    dataset: Dataset,
    group_of: np.ndarray,
    is_free: np.ndarray,
    fraction: float,
    random: np.random.RandomState,
) -> np.ndarray:
    if not len(pool := np.unique(group_of[is_free])):
        return pool
    # A group's rarest class stands for it, so that rare classes reach every split.
    first_rows = np.unique(group_of, return_index=True)[1]
    labels = np.zeros(len(first_rows), int)
    rarest_last = np.argsort(-np.bincount(dataset.labels)[dataset.labels], kind="stable")
    labels[group_of[rarest_last]] = dataset.labels[rarest_last]
    return pool[_hold_out(labels[pool], dataset.clients[first_rows[pool]], fraction, random)]


def _hold_out(
    labels: np.ndarray, clients: np.ndarray, fraction: float, random: np.random.RandomState
) -> np.ndarray:
    """Draws a fraction of each client's examples, stratified by class as nearly as possible."""
    is_tiny = np.bincount(clients + 1)[clients + 1] * fraction < 1  # Tiny clients are pooled.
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

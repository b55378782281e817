"""Finds identical images that lie in two splits or have two labels."""

from typing import Any

import numpy as np

from lct_tf.data.dataset import Dataset, Splits
from lct_tf.data.names import printable
from lct_tf.data.source import Split
from lct_tf.data.splits import groups_of
from lct_tf.data.twins import near_duplicates


def warnings(dataset: Dataset, splits: Splits) -> list[str]:
    """Counts each kind of conflict, and names one pair as an example."""
    by_row, found = splits.by_row(len(dataset.labels)), []
    for held, source in (
        (Split.TEST, Split.TRAIN),
        (Split.VALIDATION, Split.TRAIN),
        (Split.TEST, Split.VALIDATION),
    ):
        rows, others = np.flatnonzero(by_row == held), np.flatnonzero(by_row == source)
        if len(copies := rows[np.isin(dataset.digests[rows], dataset.digests[others])]):
            twin = others[dataset.digests[others] == dataset.digests[copies[0]]][0]
            one, other = dataset.file_names([copies[0], twin])
            is_given = dataset.splits[copies[0]] == held
            found.append(
                f"{len(copies):,} of {len(rows):,} {held.name.lower()} images are identical to "
                f"one in the {source.name.lower()} split ({one} and {other}, for example), which "
                "flatters the scores." + " --resplit keeps duplicates together." * bool(is_given)
            )
    pairs = near_duplicates(dataset) if dataset.has_files else np.zeros((0, 2), int)
    if len(pairs := pairs[np.sum(by_row[pairs] == Split.TEST, axis=1) == 1]):
        one, other = dataset.file_names(pairs[0])
        found.append(
            f"{len(set(pairs[by_row[pairs] == Split.TEST])):,} test images are nearly identical to "
            f"one in another split ({one} and {other}, for example), which flatters the scores."
        )
    if len(rows := np.flatnonzero(_disagree(dataset.digests, dataset.labels))):
        twins = rows[dataset.digests[rows] == dataset.digests[rows[0]]]
        pair = [rows[0], twins[dataset.labels[twins] != dataset.labels[rows[0]]][0]]
        one, other = (
            f"{name} is {dataset.class_names[dataset.labels[row]]!r}"
            for name, row in zip(dataset.file_names(pair), pair, strict=True)
        )
        found.append(
            f"{len(rows):,} images are identical to one of another class ({one} and {other}, "
            "for example). lct data --json lists them all."
        )
    return [printable(warning) for warning in found]


def conflicts(dataset: Dataset, splits: Splits) -> list[list[dict[str, Any]]]:
    """Lists every set of identical images that differ in split or class."""
    by_row = splits.by_row(len(dataset.labels))
    rows = np.flatnonzero(by_row != Split.UNASSIGNED)
    digests = dataset.digests[rows]
    rows = rows[_disagree(digests, by_row[rows]) | _disagree(digests, dataset.labels[rows])]
    described = [
        {
            "file": name,
            "split": Split(by_row[row]).name.lower(),
            "class": dataset.class_names[dataset.labels[row]],
        }
        for name, row in zip(dataset.file_names(rows.tolist()), rows, strict=True)
    ]
    groups = sorted(group.tolist() for group in groups_of(dataset.digests[rows]) if len(group))
    return [[described[position] for position in group] for group in groups]


def _disagree(digests: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Marks the images that have a duplicate with another value."""
    _, first, image_of = np.unique(digests, return_index=True, return_inverse=True)
    return np.isin(image_of, image_of[values != values[first][image_of]])

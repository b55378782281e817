"""Gives scores their 95% intervals, by patient, from counts and sums that clients can send.

Each score is a weighted mean over images, and its variance is the sum of the images' squared
influences, as in DeLong's method for the AUC. A patient's images count as one, with the sum of
their influences. The interval is Wilson's, for the number of independent images that would give
that variance.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf.trees import Arrays

SCORES = "accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv", "auc"
Z = 1.959963984540054


def terms(
    pooled: Arrays, positive: int | None, labels: np.ndarray, chosen: np.ndarray, bins: np.ndarray
) -> np.ndarray:
    """Returns each image's influence on each score, and its weight in it, as `[images, 2, 7]`."""
    by_cell = _of_cells(pooled["confusion"], positive, labels, chosen)
    by_bin = _of_bins(pooled["odds"], positive, (labels == positive).astype(int), bins)
    return np.concatenate([by_cell, by_bin], axis=2)


def within_patients(by_image: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Returns what the sums of squared terms gain when each patient's terms are added first."""
    distinct, patient_of = np.unique(patients, return_inverse=True)
    sums = np.zeros((len(distinct), *by_image.shape[1:]))
    np.add.at(sums, patient_of, by_image)
    return np.square(sums).sum(axis=0) - np.square(by_image).sum(axis=0)


def intervals(
    scores: Mapping[str, Any], pooled: Arrays, positive: int | None, excess: np.ndarray | float = 0
) -> dict[str, list[float] | None]:
    """Returns each score's Wilson interval. `excess` is the total of `within_patients`."""
    confusion, odds = pooled["confusion"], pooled["odds"][positive or 0]
    cells, bins = np.nonzero(confusion), np.nonzero(odds)
    squares = (
        np.tensordot(confusion[cells], np.square(_of_cells(confusion, positive, *cells)), 1),
        np.tensordot(odds[bins], np.square(_of_bins(pooled["odds"], positive, *bins)), 1),
    )
    variances, spreads = np.concatenate(squares, axis=1) + np.maximum(excess, 0)
    return {
        name: _wilson(scores[name], variance, spread) if spread else None
        for name, variance, spread in zip(SCORES, variances, spreads, strict=True)
    }


def _wilson(score: float, variance: float, squared_weights: float) -> list[float]:
    """Returns a Wilson interval. At a score of 0 or 1, a patient's images count as one."""
    has_variance = variance > 1e-20 and 0 < score < 1
    margin = Z**2 * (variance / (score * (1 - score)) if has_variance else squared_weights)
    centre, half = score + margin / 2, np.sqrt(margin * score * (1 - score) + margin**2 / 4)
    return (np.array([centre - half, centre + half]) / (1 + margin)).clip(0, 1).tolist()


def _of_cells(
    confusion: np.ndarray, positive: int | None, labels: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    right, true, said = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    hits, everyone = labels == chosen, np.ones(len(labels))

    def mean(is_in: np.ndarray, count: Any, correct: Any, share: float = 1) -> np.ndarray:
        weights = share * is_in / np.maximum(count, 1)
        return np.stack([weights * (hits - correct / np.maximum(count, 1)), weights], axis=1)

    columns = [
        mean(everyone, true.sum(), right.sum()),
        mean(everyone, true[labels], right[labels], 1 / max(np.count_nonzero(true), 1)),
    ]
    for classes, totals in (labels, true), (chosen, said):
        for n in (0, 0) if positive is None else (positive, 1 - positive):
            columns.append(mean((classes == n) & (positive is not None), totals[n], right[n]))
    return np.stack(columns, axis=2)


def _of_bins(
    odds: np.ndarray, positive: int | None, is_positive: np.ndarray, bins: np.ndarray
) -> np.ndarray:
    if positive is None or not (totals := odds[positive].sum(axis=1)).all():
        return np.zeros((len(bins), 2, 1))
    negatives, positives = odds[positive] / totals[:, None]
    # The share of the other class that an image in each bin is ranked rightly against.
    placements = np.stack(
        [1 - positives.cumsum() + positives / 2, negatives.cumsum() - negatives / 2]
    )
    weights, area = 1 / totals[is_positive], positives @ placements[1]
    return np.stack([weights * (placements[is_positive, bins] - area), weights], axis=1)[..., None]

"""Compares every output of an exported file with the float model's, on the same images."""

import math
from typing import Any

import numpy as np

from lct_tf.errors import RunError
from lct_tf.export.interpreter import Answers
from lct_tf.trees import Arrays

TALLY = "float_hits", "hits", "agreements", "answers", "probability_gap", "float_unfamiliar"
# The int8 file's fallbacks, each closer to float than the last: the share of the first layers
# (where rounding does most harm) that compute in float, and whether their kernels stay in int8.
FALLBACKS = (0, True), (1 / 8, True), (1 / 4, True), (1 / 2, True), (1, True), (1, False)
ALL_IN_FLOAT = FALLBACKS.index((1, True))
FALLBACK = "fallback"  # The key, among the calibrated ranges, of a position in that list.
# The allowed gaps in the unfamiliar share and the probabilities, as multiples of --max_int8_drop.
_UNFAMILIAR_SHARE, _PROBABILITIES = 2, 3


def tally(in_float: Answers, exported: Answers, labels: np.ndarray) -> Arrays:
    """Counts where the two agree and differ, in a form that clients can sum."""
    gaps = np.abs(exported.probabilities - in_float.probabilities)
    return {
        "float_hits": np.sum(in_float.chosen == labels),
        "hits": np.sum(exported.chosen == labels),
        "agreements": np.sum(exported.chosen == in_float.chosen),
        "answers": np.bincount(exported.chosen, minlength=gaps.shape[1]),
        "probability_gap": gaps.sum(dtype=float) / 2,
        "float_unfamiliar": in_float.unsure[:, 1].sum(),
    }


def is_close(counts: Arrays, max_drop: float) -> bool:
    """Tells whether a file needs no more float layers, allowing for one image on a tiny test set.

    A higher accuracy than the float model's counts as a gap too, or choosing would flatter.
    """
    gaps = _gaps(counts) | {"gain": (counts["hits"] - counts["float_hits"], 1)}
    return not _excesses(gaps, counts, max_drop, spare_images=1)


def check_tally(form: str, counts: Arrays, max_drop: float) -> None:
    """Refuses a file that differs from the float model by over `max_drop` and two images."""
    if not (excesses := _excesses(_gaps(counts), counts, max_drop, spare_images=2)):
        return
    remedy = "Train for longer"
    if form != "int8":  # A format that the folder has is always exported again.
        remedy = f"Export without this format, after removing any earlier {form} file"
    raise RunError(
        f"The {form} model {next(iter(excesses))}. It was not written, and the checkpoints are "
        f"intact. {remedy}, or accept the difference with "
        f"--max_int8_drop={min(math.floor(100 * max(excesses.values())) + 1, 100) / 100}."
    )


def is_collapsed(class_counts: np.ndarray) -> bool:
    return bool(class_counts.max() == class_counts.sum() > 1)


def _gaps(counts: Arrays) -> dict[str, tuple[float, int]]:
    """Maps each possible complaint to its gap in images, and to the multiple that is allowed."""
    images = max(counts["answers"].sum(), 1)
    gaps: dict[str, tuple[Any, int]] = {}

    def beside_float(own: np.ndarray, in_float: np.ndarray) -> str:
        return f"{own / images:.2%} against {in_float / images:.2%} in float"

    accuracies = beside_float(counts["hits"], counts["float_hits"])
    if is_collapsed(counts["answers"]):
        complaint = f"has collapsed: it gives one class for every test image ({accuracies})"
        gaps[complaint] = images - counts["agreements"], 1
    gaps[f"is less accurate: {accuracies}"] = counts["float_hits"] - counts["hits"], 1
    if "unfamiliar" in counts:
        shares = counts["unfamiliar"], counts["float_unfamiliar"]
        complaint = f"finds another share of the images unfamiliar: {beside_float(*shares)}"
        gaps[complaint] = abs(shares[0] - shares[1]), _UNFAMILIAR_SHARE
    moved = counts["probability_gap"]
    complaint = f"gives probabilities {100 * moved / images:.1f} points away from those in float"
    gaps[complaint] = moved, _PROBABILITIES
    return gaps


def _excesses(
    gaps: dict[str, tuple[float, int]], counts: Arrays, max_drop: float, spare_images: int
) -> dict[str, float]:
    """Maps each complaint that holds to the --max_int8_drop at which it would not."""
    images = counts["answers"].sum()
    return {
        complaint: gap / images / multiple
        for complaint, (gap, multiple) in gaps.items()
        if gap > max(spare_images, multiple * max_drop * images)
    }

"""Scores what an exported file says of its own confidence, from counts that clients can sum."""

from typing import Any

import numpy as np

from lct_tf.trees import Arrays

BINS = 15  # Of equal width, as is usual for the expected calibration error.
COUNTS = "binned", "binned_hits", "binned_confidence", "unsure", "reasons", "sure_hits"


def count_answers(
    probabilities: np.ndarray, chosen: np.ndarray, unsure: np.ndarray, labels: np.ndarray
) -> Arrays:
    """Counts answers by confidence, which is the top probability whatever the threshold."""
    top, is_unsure = probabilities.max(axis=1), unsure.any(axis=1)
    places = (top * BINS).astype(int).clip(0, BINS - 1)
    return {
        "binned": np.bincount(places, minlength=BINS),
        "binned_hits": np.bincount(places[probabilities.argmax(axis=1) == labels], minlength=BINS),
        "binned_confidence": np.bincount(places, top, BINS).astype(float),
        "unsure": is_unsure.sum(),
        "reasons": unsure.sum(axis=0),
        "sure_hits": np.sum((chosen == labels) & ~is_unsure),
    }


def scores(counts: Arrays, has_unsure: bool) -> dict[str, Any]:
    sizes, hits, confidences = (counts[name] for name in COUNTS[:3])
    images = sizes.sum()
    doubts = {
        "unsure_share": _share(counts["unsure"], images),
        "low_confidence_share": _share(counts["reasons"][0], images),
        "unfamiliar_share": _share(counts["reasons"][1], images),
        "accuracy_when_sure": _share(counts["sure_hits"], images - counts["unsure"]),
    }
    return {
        "mean_confidence": _share(confidences.sum(), images),
        "calibration_error": _share(np.abs(hits - confidences).sum(), images),
        "reliability": [
            {"examples": int(n), "confidence": _share(total, n), "accuracy": _share(right, n)}
            for n, right, total in zip(sizes, hits, confidences, strict=True)
            if n
        ],
    } | (doubts if has_unsure else dict.fromkeys(doubts))


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None

"""Checks an exported model's accuracy against the float model's, on the same images."""

import numpy as np

from lct_tf.errors import RunError
from lct_tf.trees import Arrays

TALLY = "float_hits", "hits", "agreements", "answers"
_NOISE = 2  # On a tiny test set, this many changed answers prove nothing.


def tally(
    float_answers: np.ndarray, answers: np.ndarray, labels: np.ndarray, classes: int
) -> Arrays:
    """Counts correct and agreeing predictions, in a form that clients can sum."""
    return {
        "float_hits": np.sum(float_answers == labels),
        "hits": np.sum(answers == labels),
        "agreements": np.sum(answers == float_answers),
        "answers": np.bincount(answers, minlength=classes),
    }


def check_tally(form: str, counts: Arrays, max_drop: float) -> None:
    float_hits, hits, images = counts["float_hits"], counts["hits"], counts["answers"].sum()
    figures = f"{hits / images:.2%} against {float_hits / images:.2%} in float"
    allowed = max(_NOISE, max_drop * images)
    if is_collapsed(counts["answers"]) and images - counts["agreements"] > allowed:
        problem = f"has collapsed: it gives one class for every test image ({figures})"
    elif float_hits - hits > allowed:
        problem = f"is much worse than the float model: {figures}"
    else:
        return
    raise RunError(
        f"The {form} model {problem}. It was not written, and the checkpoints are intact. "
        "Try another --calibration, train for longer or with --nosolve_head, or accept the loss "
        "with a higher --max_int8_drop."
    )


def is_collapsed(class_counts: np.ndarray) -> bool:
    return bool(class_counts.max() == class_counts.sum() > 1)

"""Fits a model's decision rule (calibration, threshold, novelty) from clients' counts.

The rule travels with the weights, under `rule/`, and `export/rule.py` puts it into the file.

    scale            Multiplies the logits (temperature scaling; Guo et al., 2017).
    shift            Is added to those before the answer is chosen, at an operating point.
    min_confidence   An answer whose probability is below this is unsure.
    gaussians/VIEW   A picture is unfamiliar if its distance under one of these exceeds 1.
    plain_tests/NAME It is also unfamiliar if it fails one of these, whose values mean nothing.
    untrained        The positions of the classes that no training image had.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.odds import odds_edges
from lct_tf.training.solved_head import from_triangle
from lct_tf.trees import Arrays

SCALES = 2 ** np.arange(-12, 5, 1 / 16, np.float32)  # The candidates for the rule's scale.
DISTANCES = 2 ** np.arange(-4, 12, 1 / 16, np.float32)  # The upper edges of a histogram.
DIRECTIONS = {"thumbnail": 32, "features": 16}  # The principal components that each Gaussian keeps.


def attach_rule(weights: Arrays, rule: Arrays) -> Arrays:
    return weights | trees.flatten({"rule": rule})


def split_rule(model: Arrays) -> tuple[Arrays, Arrays]:
    """Returns a model's weights and its rule, which may be empty."""
    weights = {path: each for path, each in model.items() if not path.startswith("rule/")}
    return weights, trees.branch(model, "rule")


def apply_rule(rule: Arrays, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the calibrated logits, and the class that is chosen for each image."""
    logits = logits * rule.get("scale", 1)
    return logits, (logits + rule.get("shift", 0)).argmax(axis=1)


def best_scale(losses: np.ndarray, images: int) -> np.ndarray:
    """Chooses the scale with the lowest loss, given each one's on the true and other classes.

    As in Platt scaling the labels are softened, since a few images without a mistake would
    otherwise call for certainty.
    """
    doubt = 1 / (images + 2)
    return np.asarray(SCALES[np.argmin((1 - doubt) * losses[0] + doubt * losses[1])])


def shift_for(odds: np.ndarray, target_class: int, recall: float) -> np.ndarray:
    """Returns the shift that gives one of two classes this recall, and the other all that it can.

    `odds` is the histogram of that class's log-odds on its own images.
    """
    from_top = _rank_bin(odds[::-1], recall)
    shift = np.zeros(2, np.float32)
    # The converter would drop a shift of zero, and the graph must not depend on its value.
    shift[target_class] = -odds_edges(2)[len(odds) - 1 - from_top] or 1e-6
    return shift


def gaussian(view: str, count: int, total: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Fits probabilistic PCA, which is far smaller than a whole covariance.

    The columns are the mean, the inverse of the residual deviation, and the leading directions,
    each weighted by what it takes off the distance. The mean distance is about 1.
    """
    mean = total / count
    variances, axes = np.linalg.eigh(from_triangle(products) / count - np.outer(mean, mean))
    variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    kept = min(DIRECTIONS[view], len(mean) - 1, count // 4)
    residual = variances[kept:].mean() + 1e-4 * variances.mean() + 1e-6
    leading = np.zeros((len(mean), DIRECTIONS[view]))
    leading[:, :kept] = axes[:, :kept] * np.sqrt(1 - residual / variances[:kept].clip(residual))
    inverse = np.full(len(mean), (residual * len(mean)) ** -0.5)
    return np.column_stack([mean, inverse, leading]).astype(np.float32)


def limited(
    fitted: np.ndarray, distances: np.ndarray, share: float, least: float = 0
) -> np.ndarray:
    """Rescales a Gaussian, so that this share of a histogram of its distances lies beyond 1.

    A distance under `least` stays within that limit in any case.
    """
    rescaled = fitted.copy()
    rescaled[:, 1] /= np.sqrt(max(DISTANCES[_rank_bin(distances, 1 - share)], least))
    return rescaled


def _rank_bin(counts: np.ndarray, share: float) -> int:
    """Returns the bin of the conformal quantile for `share`, or else the last filled bin."""
    rank = min(math.ceil(round((counts.sum() + 1) * share, 9)), counts.sum())
    return int(np.searchsorted(counts.cumsum(), rank))


def describe_rule(rule: Arrays, class_names: Sequence[str]) -> dict[str, Any] | None:
    """Gives the rule as `scores.json` and each file's `rule.json` have it."""
    if not rule:
        return None
    point = None
    if "shift" in rule:
        [(kind, target)] = trees.branch(rule, "target").items()
        shift, positive = rule["shift"], int(rule["positive"])
        point = {
            "positive_class": class_names[positive],
            "log_odds": (log_odds := float(shift[1 - positive] - shift[positive])),
            "threshold": 1 / (1 + math.exp(-log_odds)),
            "target": kind,
            "at_least": float(target),
        }
    return {
        "validation_images": int(rule["images"]),
        "temperature": float(1 / rule["scale"]),
        "operating_point": point,
        "min_confidence": round(float(rule["min_confidence"]), 6),
        "unfamiliar_by": sorted(
            trees.branch(rule, "gaussians") | trees.branch(rule, "plain_tests")
        ),
        "untrained_classes": [class_names[n] for n in rule.get("untrained", ())],
        "unfamiliar_share": float(rule["unfamiliar_share"]),
    }


def rule_from_description(description: dict[str, Any] | None, class_names: Sequence[str]) -> Arrays:
    """Undoes `describe_rule`, but for the Gaussians, which are only in the exported file."""
    if not description:
        return {}
    rule = {name: description[name] for name in ("min_confidence", "unfamiliar_share")} | {
        "images": description["validation_images"],
        "scale": np.float32(1 / description["temperature"]),
        "gaussians": dict.fromkeys(description["unfamiliar_by"], ()),
        "untrained": list(map(class_names.index, description.get("untrained_classes", ()))),
    }
    if point := description["operating_point"]:
        positive = class_names.index(point["positive_class"])
        shift = -point["log_odds"] * np.eye(2, dtype=np.float32)[positive]
        target = {point["target"]: point["at_least"]}
        rule |= {"shift": shift, "positive": positive, "target": target}
    return {path: np.asarray(each) for path, each in trees.flatten(rule).items()}

"""Computes classification metrics from logits and labels: overall and by class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lct_tf.evaluation.odds import log_odds
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.trees import Arrays


def score(
    logits: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    training_counts: np.ndarray,
    positive_class: str | None = None,
) -> dict[str, Any]:
    counts, areas = count_outcomes(logits, labels), exact_areas(logits, labels)
    return score_counts(counts, areas, class_names, training_counts, positive_class)


def exact_areas(logits: np.ndarray, labels: np.ndarray) -> list[float | None]:
    from sklearn.metrics import roc_auc_score

    odds = log_odds(logits)
    return [
        float(roc_auc_score(labels == n, odds[:, n])) if 0 < count < len(labels) else None
        for n, count in enumerate(np.bincount(labels, minlength=logits.shape[1]))
    ]


def count_outcomes(
    logits: np.ndarray, labels: np.ndarray, chosen: np.ndarray | None = None
) -> Arrays:
    """Counts top-5 hits and the confusion matrix (true classes as rows), which clients can sum."""
    confusion = np.zeros((logits.shape[1],) * 2, np.int64)
    np.add.at(confusion, (labels, logits.argmax(axis=1) if chosen is None else chosen), 1)
    likeliest = np.argsort(-logits, axis=1, kind="stable")[:, :5]
    return {"confusion": confusion, "top5_hits": np.sum(likeliest == labels[:, None])}


def accuracies_of(counts: Arrays) -> dict[str, float]:
    hits, totals = counts["confusion"].diagonal(), counts["confusion"].sum(axis=1)
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(np.mean(hits[totals > 0] / totals[totals > 0])),
        "top5_accuracy": float(counts["top5_hits"] / totals.sum()),
    }


def score_counts(
    counts: Arrays,
    class_areas: Sequence[float | None],
    class_names: Sequence[str],
    training_counts: np.ndarray,
    positive_class: str | None,
) -> dict[str, Any]:
    """Computes metrics from counts. An undefined one, such as an absent class's recall, is None."""
    confusion, said = counts["confusion"], counts["confusion"].sum(axis=0)
    by_class = [
        {
            "class": name,
            "examples": count,
            "recall": float(confusion[n, n] / count) if count else None,
            "auc": class_areas[n],
            "precision": float(confusion[n, n] / said[n]) if said[n] else None,
        }
        for n, (name, count) in enumerate(zip(class_names, confusion.sum(1).tolist(), strict=True))
    ]
    areas = [each["auc"] for each in by_class if each["auc"] is not None]
    commonest = int(training_counts.argmax())
    scores = {
        "examples": int(confusion.sum()),
        **accuracies_of(counts),
        "baseline_accuracy": float(confusion[commonest].sum() / confusion.sum()),
        "baseline_class": class_names[commonest],
        "auc": float(np.mean(areas)) if areas else None,
        **dict.fromkeys(("positive_class", "sensitivity", "specificity", "ppv", "npv")),
        "by_class": by_class,
        "confusion": confusion.tolist(),
    }
    if (positive := positive_position(class_names, positive_class)) is not None:
        scores |= {
            "positive_class": class_names[positive],
            "auc": by_class[positive]["auc"],
            "sensitivity": by_class[positive]["recall"],
            "specificity": by_class[1 - positive]["recall"],
            "ppv": by_class[positive]["precision"],
            "npv": by_class[1 - positive]["precision"],
        }
    return scores

"""Scores of a model's probabilities against the true labels."""

from typing import Any

import numpy as np


def score(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    classes = probabilities.shape[1]
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (labels, probabilities.argmax(axis=1)), 1)
    return {
        "examples": len(labels),
        "accuracy": float(confusion.trace() / len(labels)),
        "confusion": confusion.tolist(),  # A row for each true class.
    }

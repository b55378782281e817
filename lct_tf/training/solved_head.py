"""Solves the last layer in closed form, from feature statistics that clients can sum.

Each client's training pulls the last layer towards its own classes. Linear discriminant analysis
of the pooled statistics has no such bias, and needs no pooled image.
"""

import math

import numpy as np

from lct_tf.models.registry import HEAD
from lct_tf.trees import Arrays

_SHRINKAGE, _TEMPERATURE = 0.003, 3
_ABSENT_LOGIT = -30.0  # The logit of a class that no client has.


def feature_sums(features: np.ndarray, labels: np.ndarray, classes: int) -> Arrays:
    features = features.astype(np.float64)
    by_class = np.zeros((classes, features.shape[1]))
    np.add.at(by_class, labels, features)
    counts = np.bincount(labels, minlength=classes)
    return {"counts": counts, "by_class": by_class, "products": triangle(features.T @ features)}


def solve_head(sums: Arrays, class_weights: np.ndarray) -> Arrays:
    """Returns the head's weights by linear discriminant analysis (LDA) with shrinkage."""
    counts, total = sums["counts"], sums["counts"].sum()
    means = sums["by_class"] / np.maximum(counts, 1)[:, None]
    centre = sums["by_class"].sum(axis=0) / total
    covariance = (from_triangle(sums["products"]) - means.T @ sums["by_class"]) / total
    width = len(covariance)
    # Fewer images give a rougher covariance, and so take more shrinkage.
    ridge = (_SHRINKAGE + width / total) * np.trace(covariance) / width + 1e-6
    offsets = (means - centre) * (counts > 0)[:, None]  # Centred, to keep logits small for int8.
    kernel = np.linalg.solve(covariance + ridge * np.eye(width), offsets.T)
    priors = counts * class_weights / np.sum(counts * class_weights)
    bias = np.log(priors, where=priors > 0, out=np.zeros(len(priors)))
    bias -= np.sum((centre + offsets / 2) * kernel.T, axis=1)
    kernel[:, priors == 0], bias[priors == 0] = 0, _ABSENT_LOGIT
    return as_head(kernel, bias)


def softened(head: Arrays) -> Arrays:
    """Lowers LDA's confidence, which is so high that training would have little to go by."""
    return {path: each / np.float32(_TEMPERATURE) for path, each in head.items()}


def without_classes(weights: Arrays, classes: list[int], count: int, scale: np.ndarray) -> Arrays:
    """Makes a model never answer these classes, whose logits will be multiplied by `scale`.

    The last layer is the one of the usual name, or else the only one with an output for each class.
    """
    kernels = {p.removesuffix(".kernel"): a for p, a in weights.items() if p.endswith(".kernel")}
    fitting = [layer for layer, each in kernels.items() if each.shape[-1] == count]
    last, *others = [f"trainable/{HEAD}"] if f"trainable/{HEAD}" in fitting else fitting or [""]
    if not classes or others or f"{last}.bias" not in weights:
        return weights
    kernel, bias = kernels[last].copy(), weights[f"{last}.bias"].copy()
    kernel[..., classes], bias[classes] = 0, _ABSENT_LOGIT / scale
    return weights | {f"{last}.kernel": kernel, f"{last}.bias": bias}


def as_head(kernel: np.ndarray, bias: np.ndarray) -> Arrays:
    return {
        f"trainable/{HEAD}.kernel": kernel.astype(np.float32),
        f"trainable/{HEAD}.bias": bias.astype(np.float32),
    }


def triangle(symmetric: np.ndarray) -> np.ndarray:
    return symmetric[np.triu_indices(len(symmetric))]


def from_triangle(values: np.ndarray) -> np.ndarray:
    width = math.isqrt(2 * len(values))
    matrix, (rows, columns) = np.empty((width, width)), np.triu_indices(width)
    matrix[rows, columns] = matrix[columns, rows] = values
    return matrix


def logits_of(features: np.ndarray, head: Arrays) -> np.ndarray:
    return features @ head[f"trainable/{HEAD}.kernel"] + head[f"trainable/{HEAD}.bias"]

"""Solves the last layer from noisy sums, with differential privacy for each image or patient.

Clients answer twice. The first answer gives the direction that all features share. With that
shrunk away, features at unit length spend their whole sensitivity on what tells the classes apart,
and the second answer gives the sums for ridge regression. One image changes each sum by a vector
of length 1 at most. The images of a patient have weights that add up to 1, and so do the same.
"""

import math

import numpy as np

from lct_tf.training.solved_head import as_head, from_triangle, triangle
from lct_tf.trees import Arrays

# Each sum's share of the budget, which is the inverse variance of one Gaussian mechanism.
SHARES = {"direction": 0.05, "by_class": 0.45, "products": 0.48, "lengths": 0.02}

KEPT_OF_DIRECTION = 0.1  # The share of the common direction that is kept. It acts as a bias.
_RIDGE = 1.2  # A multiple of the spectral norm of the noise in the products.
LENGTHS = np.geomspace(1e-2, 1e4, 41)
_LOGIT_OF_CERTAINTY = 8  # Regression aims at 0 and 1.


def direction_sums(features: np.ndarray, weights: np.ndarray) -> Arrays:
    return {"direction": weights @ _unit(features)}


def regression_sums(
    features: np.ndarray, one_hot: np.ndarray, weights: np.ndarray, direction: np.ndarray
) -> Arrays:
    shrunk = _shrunk(features, direction)
    rows, lengths = _unit(shrunk), np.linalg.norm(shrunk, axis=1)
    weighted = weights[:, None] * rows
    return {
        "by_class": one_hot.T @ weighted,
        "products": triangle(rows.T @ weighted * mirrored(rows.shape[1])),
        "lengths": np.bincount(np.searchsorted(LENGTHS[:-1], lengths), weights, len(LENGTHS)),
    }


def noisy(sums: Arrays, deviation: float) -> Arrays:
    random = np.random.default_rng()  # The run's seed is no secret.
    return {
        name: random.normal(each, deviation / math.sqrt(SHARES[name])).astype(np.float32)
        for name, each in sums.items()
    }


def solve_head(
    sums: Arrays, direction: np.ndarray, deviation: float, class_weights: np.ndarray
) -> Arrays:
    """Returns the head's weights, given the deviation of all clients' noise together."""
    width = len(direction)
    ridge = 1 + _RIDGE * deviation * math.sqrt(2 * width / SHARES["products"])
    products = from_triangle(sums["products"]) / mirrored(width)
    kernel = np.linalg.solve(products + ridge * np.eye(width), sums["by_class"].T)
    # Scaling a row to unit length changes no answer, so the commonest length serves for all.
    scale = _LOGIT_OF_CERTAINTY / LENGTHS[sums["lengths"].argmax()]
    return as_head(scale * _shrunk(kernel.T, direction).T, np.log(class_weights.clip(1e-13)))


def _shrunk(rows: np.ndarray, direction: np.ndarray) -> np.ndarray:
    [along] = _unit(direction[None])
    return rows - (1 - KEPT_OF_DIRECTION) * np.outer(rows @ along, along)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = np.nan_to_num(rows.astype(float), posinf=0, neginf=0)  # The bound must always hold.
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def mirrored(width: int) -> np.ndarray:
    """Returns the factors that give a triangle the norm of its whole symmetric matrix."""
    return np.where(np.eye(width), 1, math.sqrt(2))

"""Simulates quality skew: label noise and image noise that grow from client to client."""

import numpy as np

from lct_tf import seeds

_WORST_DEVIATION = 40  # In grey levels.
_IMAGES_AT_ONCE = 256


def levels(worst: float, clients: int) -> np.ndarray:
    """Returns each client's noise level, rising evenly from 0 to `worst`."""
    return np.linspace(worst, 0, clients)[::-1]


def mislabelled(labels: np.ndarray, rates: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """Replaces each label by a random other class, with the probability in `rates`."""
    random = seeds.generator(seed, "label noise")
    is_wrong = random.uniform(size=len(labels)) < rates
    shifted = (labels + random.randint(1, classes, len(labels))) % classes
    return np.where(is_wrong, shifted, labels).astype(labels.dtype)


def degraded(images: np.ndarray, level: float, random: np.random.RandomState) -> np.ndarray:
    """Blurs images by a 3x3 mean filter and adds Gaussian noise, in proportion to `level`."""
    if not level:
        return images
    _, height, width, _ = images.shape
    result = np.empty_like(images)
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        rows = slice(start, start + _IMAGES_AT_ONCE)
        sharp = images[rows].astype(np.float32)
        padded = np.pad(sharp, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
        blurred = sum(padded[:, y : y + height, x : x + width] for y, x in np.ndindex(3, 3)) / 9
        change = blurred - sharp + random.normal(0, _WORST_DEVIATION, sharp.shape)
        result[rows] = np.rint(sharp + level * change).clip(0, 255)
    return result

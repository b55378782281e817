"""Normalizes the various layouts in which arrays hold images and labels."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from lct_tf.data import limits, pixels
from lct_tf.data.depth import UNDERSHOOT, UNIT_RANGE_END, bits_for, stretched, to_8_bits
from lct_tf.data.source import Batch
from lct_tf.data.transparency import opaque
from lct_tf.errors import InputError


def check_images(shape: tuple[int, ...], dtype: np.dtype, name: str) -> None:
    has_channels = len(shape) == 4 and (shape[3] in (1, 3, 4) or shape[1] in (1, 3))
    if not (len(shape) == 3 or has_channels) or min(shape[1:]) < 1 or shape[0] < 0:
        raise InputError(
            f"{name} has the shape {shape}; images are (count, height, width), "
            "or that with 1 or 3 channels first or last."
        )
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype}, not numbers.")
    limits.EXAMPLES.check(shape[0], name)
    limits.PIXELS.check(math.prod(sorted(shape[1:])[-2:]), name)
    limits.IN_MEMORY_BYTES.check(math.prod(shape[1:]) * dtype.itemsize, f"An image of {name}")
    limits.ARRAY_BYTES.check(math.prod(shape) * dtype.itemsize, name)


def brightest_of(chunks: Iterable[np.ndarray], name: str) -> float:
    ranges = np.array([(chunk.min(), chunk.max()) for chunk in chunks] or [(0, 0)], float)
    low, high = ranges.min(), ranges.max()
    if not -UNDERSHOOT < low <= high <= 65535:
        raise InputError(
            f"Pixels in {name} run from {low:g} to {high:g}. "
            "Undo any normalisation: they must lie in 0-1, 0-255 or 0-65535."
        )
    return high


def in_pixels(raw: Iterable[tuple[Batch, float]]) -> Iterator[Batch]:
    """Converts batches to uint8 pixels. Each comes with its dataset's brightest value."""
    for batch, brightest in raw:
        depths = [bits_for(brightest)] if brightest > 255 else []
        images = as_pixels(np.asarray(batch.images), brightest)
        yield batch._replace(images=images, bit_depths=depths)


def as_pixels(images: np.ndarray, brightest: float) -> np.ndarray:
    """Returns uint8 `[count, height, width, 1 or 3]`, given the brightest value of the dataset."""
    if brightest < UNIT_RANGE_END:
        images = stretched(images, 0, 1)
    elif images.dtype != np.uint8:
        images = to_8_bits(images, bits_for(brightest))
    if images.ndim == 3:
        return images[..., None]
    if images.shape[3] in (1, 3):
        return images
    if images.shape[1] in (1, 3):
        return images.transpose(0, 2, 3, 1)
    return np.stack([np.asarray(opaque(pixels.as_image(image))) for image in images])


def as_labels(labels: np.ndarray, name: str) -> np.ndarray:
    """Converts labels, which may be one-hot, to one whole number or name for each example."""
    if labels.dtype.kind in "SUO" and labels.size == len(labels):
        return as_text(labels)
    if labels.dtype.kind not in "buif" or not np.all(np.isfinite(labels) & (labels == labels // 1)):
        raise InputError(f"{name} holds labels that are neither whole numbers nor names.")
    if labels.size == len(labels):
        return labels.reshape(-1).astype(np.int64)
    if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
        raise InputError(f"{name} has the shape {labels.shape}; each image needs one label.")
    classes_held = labels.sum(axis=1, dtype=int)
    if np.any(classes_held != 1):
        raise InputError(
            f"{name} gives an image {classes_held[classes_held != 1][0]} classes. This is "
            "multi-label data, and the models give exactly one class an image."
        )
    return labels.argmax(axis=1)


def as_text(values: np.ndarray) -> np.ndarray:
    values = values.reshape(-1)
    if values.dtype.kind in "SO":
        return np.char.decode(values.astype(bytes), errors="replace")
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), "", values.astype(str))
    return values.astype(str)

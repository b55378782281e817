"""The one way in which an image is turned, cropped and resized, for training and for prediction."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lct_tf.errors import InputError

LARGEST_KEPT_SIDE = 64  # Attention's cost grows with the fourth power of the side.
DEFAULT_SIDE = 32


def target_size(height: int, width: int, image_size: int | None) -> tuple[int, int]:
    """The height and width that the model gets, for images that all have this size."""
    if image_size is None and max(height, width) <= LARGEST_KEPT_SIDE:
        return height, width
    side = image_size or DEFAULT_SIDE
    return side, side


def fit(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crops the centre to the shape of `size`, then resizes with an antialiased bilinear filter."""
    if pixels.shape[:2] == size:
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    fitted = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(fitted).reshape(*size, -1)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels, 3, axis=-1) if pixels.shape[-1] == 1 else pixels


def read_image(path: Path) -> np.ndarray:
    """The upright picture as uint8 `[height, width, 3]`."""
    try:
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or not an image"
        raise InputError(f"Cannot read {path}: {cause}.") from error

"""Crops and resizes images, in the same way for training and for prediction."""

import numpy as np
from PIL import Image

LARGEST_KEPT_SIDE = 64  # Attention's cost grows with the fourth power of the side.
DEFAULT_SIDE = 32

Size = tuple[int, int]  # Height and width.


def target_size(height: int, width: int, image_size: int | None) -> Size:
    """Returns the size that images of this height and width are given for the model."""
    if image_size is None and max(height, width) <= LARGEST_KEPT_SIDE:
        return height, width
    side = image_size or DEFAULT_SIDE
    return side, side


def fit_image(image: Image.Image, size: Size, max_crop: float = 1) -> np.ndarray:
    """Crops the centre to the shape of `size`, then resizes with an antialiased bilinear filter.

    If the crop would drop a larger share than `max_crop`, the whole image is resized instead.
    """
    if image.size != size[::-1]:
        (height, width), filtering = size, Image.Resampling.BILINEAR
        wanted, own = width / height, image.width / image.height
        if 1 - min(own / wanted, wanted / own) > max_crop:
            wanted = own
        left, right = _centred(image.width, wanted * image.height if own > wanted else image.width)
        top, bottom = _centred(image.height, image.width / wanted if own < wanted else image.height)
        # One axis at a time, as on the phone. Pillow's own order depends on its version.
        image = image.resize((width, image.height), filtering, (left, 0, right, image.height))
        image = image.resize((width, height), filtering, (0, top, width, bottom))
    return np.frombuffer(image.tobytes(), np.uint8).reshape(*size, -1)


def _centred(length: int, kept: float) -> tuple[float, float]:
    margin = (length - kept) / 2
    return margin, margin + kept


def fit(pixels: np.ndarray, size: Size, max_crop: float = 1) -> np.ndarray:
    return pixels if pixels.shape[:2] == size else fit_image(as_image(pixels), size, max_crop)


def thumbnail_blocks(side: int) -> tuple[int, int]:
    """Cuts a side into at most 8 equal blocks. Returns their number and their length."""
    length = -(-side // 8)
    return side // length, length


def thumbnail_size(height: int, width: int) -> int:
    return thumbnail_blocks(height)[0] * thumbnail_blocks(width)[0]


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels, 3, axis=-1) if pixels.shape[-1] == 1 else pixels


def without_idle_channels(pixels: np.ndarray) -> np.ndarray:
    raw = pixels.tobytes()  # For a small image, slicing bytes is far quicker than comparing arrays.
    is_grey = pixels.shape[2] == 3 and raw[0] == raw[1] and raw[0::3] == raw[1::3] == raw[2::3]
    return pixels[..., :1] if is_grey else pixels

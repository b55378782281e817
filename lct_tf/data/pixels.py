"""The one way in which an image is cropped and resized, for training and for prediction."""

import numpy as np
from PIL import Image, ImageOps

LARGEST_KEPT_SIDE = 64  # Attention's cost grows with the fourth power of the side.
DEFAULT_SIDE = 32

Size = tuple[int, int]  # Height and width.


def target_size(height: int, width: int, image_size: int | None) -> Size:
    """The size that the model gets, if all images have this one."""
    if image_size is None and max(height, width) <= LARGEST_KEPT_SIDE:
        return height, width
    side = image_size or DEFAULT_SIDE
    return side, side


def fit_image(image: Image.Image, size: Size) -> np.ndarray:
    """Crops the centre to the shape of `size`, then resizes with an antialiased bilinear filter."""
    if image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(*size, -1)


def fit(pixels: np.ndarray, size: Size) -> np.ndarray:
    return pixels if pixels.shape[:2] == size else fit_image(as_image(pixels), size)


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels, 3, axis=-1) if pixels.shape[-1] == 1 else pixels


def on_white(image: Image.Image) -> Image.Image:
    """RGB, with what is transparent shown as a viewer shows it."""
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def to_8_bits(values: np.ndarray, brightest: float) -> np.ndarray:
    """Reads values from 0 to `brightest` as 0-1, or as 8, 12 or 16 bits: the first that fits."""
    if brightest <= 1 and values.dtype.kind in "fb":
        return np.rint(values.astype(np.float32) * 255).astype(np.uint8)
    if values.dtype.kind == "f":
        values = np.rint(values)
    spare_bits = 0 if brightest < 255.5 else 4 if brightest < 4095.5 else 8
    return (values.astype(np.uint16) >> spare_bits).astype(np.uint8)


def stretched(values: np.ndarray, black: float, white: float) -> np.ndarray:
    shares = (values.astype(np.float32) - black) / (white - black or 1)
    return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)

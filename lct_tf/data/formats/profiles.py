"""Converts from an embedded ICC profile to sRGB, as viewers and Android's decoder do."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

_MODES = {"GRAY": "L", "RGB": "RGB", "CMYK": "CMYK"}
_ROUNDING = 2  # The many profiles that are called sRGB differ by this many levels.


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image | None:
    """Converts an L, LA, RGB, RGBA or CMYK image. Returns None if nothing would change."""
    mode = image.mode.removesuffix("A")
    transform = _transform(profile, mode)
    if transform is None:
        return None
    colours = image.convert(mode)
    converted = transform.apply(colours)
    if _is_grey(colours):  # Rounding would tint it, and a grey dataset would get three channels.
        converted = converted.getchannel("G")
    if mode != image.mode:
        converted.putalpha(image.getchannel("A"))
    return converted


@functools.lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns None for sRGB and, as viewers do, for a profile that is broken or of another mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if _MODES.get(source.profile.xcolor_space.strip()) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, TypeError, ImageCms.PyCMSError):
        return None
    grid = np.array([list(itertools.product(range(0, 256, 15), repeat=3))], np.uint8)
    probe = Image.fromarray(grid).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING else None


def _is_grey(image: Image.Image) -> bool:
    if image.mode != "RGB":
        return image.mode == "L"
    red, green, blue = (band.tobytes() for band in image.split())
    return red == green == blue

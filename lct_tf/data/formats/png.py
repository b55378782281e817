"""Reads PNG files through libpng, where Pillow is too slow or loses bits."""

import logging
import re

import numpy as np

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of harmless metadata.

# The header of an 8-bit grey or RGB image of less than 256 pixels a side.
_SMALL = re.compile(rb"\x89PNG.{8}IHDR\0\0\0.\0\0\0.\x08[\0\x02]", re.DOTALL)
_METADATA = b"iCCP", b"tRNS", b"eXIf", b"exif"
_BIT_DEPTH_AT = 24


def decode_if_plain(content: bytes) -> np.ndarray | None:
    """Decodes a small file that has no profile, transparency or EXIF, in half of Pillow's time."""
    if not _SMALL.match(content) or any(map(content.__contains__, _METADATA)):
        return None
    try:
        return np.atleast_3d(decode(content))
    except (RuntimeError, ValueError):  # Pillow is more lenient, and says more about the cause.
        return None


def decode(content: bytes) -> np.ndarray:
    """Returns all bits of each sample. A colour that is marked as transparent becomes alpha."""
    import imagecodecs

    return np.asarray(imagecodecs.png_decode(content))


def bit_depth(content: bytes) -> int:
    return content[_BIT_DEPTH_AT]

"""Reads all formats but DICOM with Pillow, or with another library where Pillow is wrong."""

import contextlib
import io
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from lct_tf.data import limits
from lct_tf.data.depth import Depth
from lct_tf.data.formats import jpeg, png
from lct_tf.data.formats.picture import ORIENTATION_TAG, NotReadError, StoredPicture

# Pillow tries only these: some of its other readers run outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")
_WHITE_IS_ZERO = 0
_SIGNED = 2

# Editors leave several megabytes of history in one chunk. The limit on all of them stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def read(content: bytes, name: object, depth: Depth) -> StoredPicture:
    try:
        image = _open(content)
    except Image.UnidentifiedImageError:
        if not content.startswith(tuple(TiffImagePlugin.PREFIXES)):
            raise
        return _read_tiff(content, name, depth)
    limits.PIXELS.check(image.width * image.height, name)
    if image.format == "TIFF":
        if _needs_tifffile(image):
            return _read_tiff(content, name, depth)
        try:
            if _has_second_page(image):
                raise NotReadError("it holds several pages")
            image.load()
        except (OSError, SyntaxError, ValueError):  # tifffile knows more kinds of compression.
            return _read_tiff(content, name, depth)
    image = _loaded(image, content)

    picture = StoredPicture(image, image.info.get("icc_profile"), _orientation(image))
    if image.format == "PNG" and _needs_libpng(image, png.bit_depth(content)):
        picture.image = _from_samples(png.decode(content), depth)
    elif image.format == "JPEG2000" and image.mode == "RGB" and np.max(image.getextrema()) <= 16:
        import imagecodecs  # These may be the high bytes of 12-bit data.

        picture.image = _from_samples(imagecodecs.jpeg2k_decode(content), depth)
    elif image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
        picture.image = Image.fromarray(depth.reduce(values))
    return picture


def _open(content: bytes) -> Any:
    formats: tuple[str, ...] = _FORMATS
    if content[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
        formats += ("HEIF",)
    return Image.open(io.BytesIO(content), formats=formats)


def _loaded(image: Any, content: bytes) -> Any:
    is_jpeg = image.format in ("JPEG", "MPO")
    if is_jpeg:  # An arithmetic-coded file cannot be decoded in pieces.
        image.decodermaxblock = len(content)
    try:
        image.load()
    except OSError:
        if not (mended := is_jpeg and jpeg.with_end_marker(content)):
            raise
        image = _open(mended)
        image.load()
    return image


def _orientation(image: Any) -> object:
    if "exif" in image.info or image.format == "TIFF":
        with contextlib.suppress(Exception):  # A viewer shows the picture whatever its EXIF holds.
            return image.getexif().get(ORIENTATION_TAG, 1)
    return 1


def _read_tiff(content: bytes, name: object, depth: Depth) -> StoredPicture:
    from lct_tf.data.formats import tiff

    return tiff.read(content, name, depth)


def _needs_tifffile(image: Any) -> bool:
    """Tells whether Pillow would misread a deep TIFF: in colour, WhiteIsZero or uint32."""
    tags = image.tag_v2
    is_deep = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1])) > 8
    is_uint32 = image.mode == "I" and _SIGNED not in tags.get(TiffImagePlugin.SAMPLEFORMAT, [])
    is_inverted = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
    return is_deep and (is_inverted or is_uint32 or image.mode in ("RGB", "RGBA"))


def _has_second_page(image: Any) -> bool:
    """Tells whether a TIFF has a second page of the same size, and not just a thumbnail."""
    if not image.is_animated:
        return False
    size = image.size
    image.seek(1)
    is_page = image.size == size
    image.seek(0)
    return is_page


def _needs_libpng(image: Any, bits: int) -> bool:
    """Tells whether Pillow would lose a PNG's 16-bit colour or its transparent colour."""
    if "transparency" in image.info and image.mode not in ("1", "P"):
        return bits != 8
    return bits == 16 and image.mode in ("RGB", "RGBA")


def _from_samples(samples: np.ndarray, depth: Depth) -> Image.Image:
    if samples.shape[2:] not in [(2,), (4,)]:
        return Image.fromarray(depth.reduce(samples))
    alpha = Depth(16).reduce(samples[..., -1])
    return Image.fromarray(np.dstack([depth.reduce(samples[..., :-1]), alpha]))

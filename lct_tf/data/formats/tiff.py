"""Reads through tifffile the TIFF files that Pillow cannot open, or reads only in part."""

import io
import logging

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from lct_tf.data import limits
from lct_tf.data.depth import Depth, stretched
from lct_tf.data.formats.picture import ORIENTATION_TAG, NotReadError, StoredPicture

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # The caller names a file that fails.

_COLOUR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
}
_ALPHAS = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA


def read(content: bytes, name: object, depth: Depth) -> StoredPicture:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        limits.PIXELS.check(page.imagewidth * page.imagelength, name)
        if page.imagedepth > 1 or any(other.shape == page.shape for other in file.pages[1:2]):
            raise NotReadError("it holds several pages")
        if np.add(page.dataoffsets, page.databytecounts).max() > len(content):
            raise EOFError
        colours = _colour_channels(page)
        planes = page.asarray(squeeze=False)[:, 0]  # Planes, height, width, samples in a plane.
        samples = np.nan_to_num(np.concatenate(planes, axis=-1), posinf=0, neginf=0)
        orientation = page.tags.valueof(ORIENTATION_TAG, 1)
        profile = page.iccprofile

    is_premultiplied = page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,)
    shown = _to_8_bits(samples[..., :colours], page.bitspersample, depth)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        shown = 255 - shown
    mode = "L" if colours == 1 else "RGB"
    if _has_alpha(page, colours):
        alpha = _to_8_bits(samples[..., colours], page.bitspersample, Depth(16))
        shown, mode = np.dstack([shown, alpha]), mode + ("a" if is_premultiplied else "A")
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), shown.tobytes())
    return StoredPicture(image, profile, orientation)


def _colour_channels(page: tifffile.TiffPage) -> int:
    colours = _COLOUR_CHANNELS.get(page.photometric)
    if colours is None or page.dtype is None or page.dtype.kind not in "buif":
        raise NotReadError("it is a rare kind of TIFF file; save it as grey or RGB")
    if page.samplesperpixel > 4 or (colours == 1 and page.samplesperpixel > 2):
        raise NotReadError(f"it has {page.samplesperpixel} bands; save one, or three as RGB")
    return colours


def _has_alpha(page: tifffile.TiffPage, colours: int) -> bool:
    is_named = not page.extrasamples or page.extrasamples[0] in _ALPHAS
    return page.samplesperpixel > colours and is_named


def _to_8_bits(samples: np.ndarray, bits: int | tuple[int, ...], depth: Depth) -> np.ndarray:
    if isinstance(bits, int) and bits % 8:  # An odd depth always uses its whole range.
        return stretched(samples, 0, 2**bits - 1)
    return depth.reduce(samples)

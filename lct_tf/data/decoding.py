"""Decodes an image file to the upright 8-bit sRGB picture that a viewer would show."""

import io
import os
import re
import stat
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from lct_tf.data import dicom, limits, pixels
from lct_tf.data.depth import Depth
from lct_tf.data.formats import pillow, png, profiles
from lct_tf.data.formats.picture import NotReadError, StoredPicture
from lct_tf.data.transparency import opaque
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

File = str | os.PathLike[str] | bytes  # A path, or the content itself.

_TO_UPRIGHT: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MOST_BYTES = 10 * limits.PIXELS.most  # Uncompressed 16-bit RGBA takes 8 bytes a pixel.
# How the decoders say that the data ended early.
_ENDED_EARLY = re.compile(
    "truncated|not enough|less than expected|end of file|failed to read", re.I
)


class UnreadableImageError(InputError):
    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.reason}."


class Shown(NamedTuple):
    image: Image.Image  # Grey or RGB.
    patient: str


class Decoded(NamedTuple):
    pixels: np.ndarray | None
    patient: str = ""
    problem: str = ""
    bit_depth: int | None = None  # The depth that a 16-bit file was read at.


def decode_files(files: Sequence[File], settings: DataSettings) -> list[Decoded]:
    """Returns each file at the model's size, with one channel if it shows no colour."""
    decoded = []
    for file in files:
        try:
            decoded.append(_decode(file, settings))
        except UnreadableImageError as error:
            decoded.append(Decoded(None, problem=error.reason))
    return decoded


def read_picture(file: File, depth: Depth) -> Shown:
    """Returns the picture at its own size."""
    return _read(_content(file), file, depth)


def _decode(file: File, settings: DataSettings) -> Decoded:
    content, side, max_crop = _content(file), settings.image_size, settings.max_crop
    if (plain := png.decode_if_plain(content)) is not None:
        size = pixels.target_size(plain.shape[0], plain.shape[1], side)
        return Decoded(pixels.without_idle_channels(pixels.fit(plain, size, max_crop)))
    depth = Depth(*settings.bit_depths)
    image, patient = _read(content, file, depth)
    fitted = pixels.fit_image(image, pixels.target_size(image.height, image.width, side), max_crop)
    return Decoded(pixels.without_idle_channels(fitted), patient, "", depth.used)


def _content(file: File) -> bytes:
    if isinstance(file, bytes):
        return file
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise FileNotFoundError
        if status.st_size > _MOST_BYTES:
            raise UnreadableImageError(file, "it is too large to be a single image")
        with open(file, "rb", buffering=0) as opened:
            return opened.readall()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UnreadableImageError(file, "there is no such file") from None
    except OSError as error:
        raise UnreadableImageError(file, error.strerror or str(error)) from error


def _read(content: bytes, file: File, depth: Depth) -> Shown:
    name = "an embedded image" if isinstance(file, bytes) else file
    read = dicom.read if dicom.is_dicom(io.BytesIO(content)) else pillow.read
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about odd metadata, or sizes that we check.
            return _shown(read(content, name, depth))
    except Image.DecompressionBombError:
        raise limits.PIXELS.refusal(name) from None
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # A damaged file makes decoders raise nearly anything.
        raise UnreadableImageError(name, _reason(error, content)) from error


def _reason(error: Exception, content: bytes) -> str:
    """Words why a file is unreadable. A damaged file and a rare format look alike."""
    if isinstance(error, NotReadError):
        return str(error)
    if not content:
        return "it is empty"
    if isinstance(error, EOFError) or _ENDED_EARLY.search(str(error)):
        return "it is cut short"
    return "not a kind of image that can be read; if another program opens it, save it as PNG"


def _shown(picture: StoredPicture) -> Shown:
    image = _in_plain_mode(picture.image)
    if picture.profile and (converted := profiles.to_srgb(image, picture.profile)):
        image = converted
    if image.mode in ("LA", "RGBA"):
        image = opaque(image)
    elif image.mode == "CMYK":
        image = image.convert("RGB")
    if picture.orientation in _TO_UPRIGHT:
        image = image.transpose(_TO_UPRIGHT[picture.orientation])
    return Shown(image, picture.patient)


def _in_plain_mode(image: Image.Image) -> Image.Image:
    """Returns the image in one of the modes that a profile can describe, with or without alpha."""
    is_grey = image.mode in ("L", "LA", "La")
    if image.has_transparency_data:
        return image.convert("LA" if is_grey else "RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")

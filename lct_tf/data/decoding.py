"""From an image file to the upright 8-bit picture that a viewer would show."""

import io
import os
import warnings
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from lct_tf.data import dicom, limits, pixels
from lct_tf.data.plain_png import read_plain_png
from lct_tf.errors import InputError

# Pillow tries only these: some of its other readers run outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_ORIENTATION = 0x0112


class UnreadableImageError(InputError):
    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.reason}."


class Decoded(NamedTuple):
    pixels: np.ndarray | None
    patient: str = ""
    problem: str = ""
    guessed_bits: int | None = None


def decode_files(
    paths: Sequence[Any], image_size: int | None, bits: int | None = None
) -> list[Decoded]:
    """Each file at the size that the model would get, with one channel if it shows no colour."""
    decoded = []
    for path in paths:
        depth = pixels.Depth(bits)
        try:
            image, patient = read_picture(path, depth)
        except UnreadableImageError as error:
            decoded.append(Decoded(None, problem=error.reason))
            continue
        fitted = pixels.fit_image(image, pixels.target_size(image.height, image.width, image_size))
        decoded.append(Decoded(_without_idle_channels(fitted), patient, "", depth.guess))
    return decoded


def _without_idle_channels(image: np.ndarray) -> np.ndarray:
    raw = image.tobytes()  # For a small image, slicing bytes is far quicker than comparing arrays.
    is_grey = image.shape[2] == 3 and raw[0] == raw[1] and raw[0::3] == raw[1::3] == raw[2::3]
    return image[..., :1] if is_grey else image


def read_picture(
    source: str | os.PathLike[str] | bytes, depth: pixels.Depth
) -> tuple[Image.Image, str]:
    """Returns a grey or RGB image, and the patient's id, from a file's path or its content."""
    path = "An embedded image" if isinstance(source, bytes) else source
    if not isinstance(source, bytes):
        if plain := read_plain_png(os.fspath(path)):
            return plain, ""
        if not os.path.isfile(path):  # Opening a pipe would wait for ever.
            raise UnreadableImageError(path, "there is no such file")
    try:
        file: IO[bytes] = io.BytesIO(source) if isinstance(source, bytes) else open(path, "rb")  # noqa: SIM115
        with file, warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # About odd metadata, and sizes that we check ourselves.
            if dicom.is_dicom(file):
                return dicom.read_dicom(file, path, depth)
            return _read_with_pillow(file, path, depth), ""
    except Image.DecompressionBombError:
        raise limits.PIXELS.refusal(path) from None
    except (InputError, MemoryError):
        raise
    except NotImplementedError as error:
        raise UnreadableImageError(path, str(error)) from error
    except Exception as error:  # A damaged file makes decoders raise nearly anything.
        reason = getattr(error, "strerror", None) or "damaged, or not an image in a known format"
        raise UnreadableImageError(path, reason) from error


def _read_with_pillow(file: IO[bytes], path: object, depth: pixels.Depth) -> Image.Image:
    image: Any = Image.open(file, formats=_FORMATS)
    limits.PIXELS.check(image.width * image.height, path)
    if image.format == "TIFF" and _has_second_page(image):
        raise NotImplementedError("it holds several pages")
    low_byte_tiles = _low_byte_tiles(image)
    image.load()
    if low_byte_tiles:
        image = _with_low_bytes(image, file, low_byte_tiles, depth)
    if ("exif" in image.info or image.format == "TIFF") and image.getexif().get(
        _ORIENTATION, 1
    ) != 1:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(depth.reduce(np.nan_to_num(np.asarray(image), posinf=0, neginf=0)))
    if image.has_transparency_data:
        return pixels.on_white(image)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _has_second_page(image: Any) -> bool:
    """A thumbnail, which is smaller, does not count."""
    if not image.is_animated:
        return False
    size = image.size
    image.seek(1)
    is_page = image.size == size
    image.seek(0)
    return is_page


def _low_byte_tiles(image: Any) -> list[Any]:
    """Of 16-bit colour Pillow keeps the high bytes, which turns 12-bit data black.

    Decoding again in the other byte order gives the low ones.
    """
    swapped = []
    for tile in image.tile if image.mode in ("RGB", "RGBA") else []:
        raw_mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not str(raw_mode).endswith((";16B", ";16L", ";16N")):
            return []
        other = raw_mode[:-1] + ("L" if raw_mode[-1] == "B" else "B")
        swapped.append(tile._replace(args=(other, *rest) if rest else other))
    return swapped


def _with_low_bytes(
    image: Image.Image, file: IO[bytes], tiles: list[Any], depth: pixels.Depth
) -> Image.Image:
    again: Any = Image.open(file, formats=_FORMATS)
    again.tile = tiles
    high = np.array(image)
    high[..., :3] = depth.reduce(high[..., :3].astype(np.uint16) << 8 | np.asarray(again)[..., :3])
    image.paste(Image.fromarray(high))  # In place, to keep the metadata.
    return image

"""Defines what the reader of each format returns."""

import dataclasses

from PIL import Image

ORIENTATION_TAG = 0x0112  # EXIF and TIFF use the same tag.


class NotReadError(Exception):
    """Says why a file cannot be read as a picture."""


@dataclasses.dataclass
class StoredPicture:
    """An 8-bit image in any of Pillow's modes, with what its file says about showing it."""

    image: Image.Image
    profile: bytes | None = None
    orientation: object = 1
    patient: str = ""

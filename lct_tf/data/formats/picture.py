"""What the reader of each format returns."""

import dataclasses

from PIL import Image

ORIENTATION_TAG = 0x0112  # In both EXIF and TIFF.


class NotReadError(Exception):
    """Its message says why a file gives no picture."""


@dataclasses.dataclass
class StoredPicture:
    """An 8-bit image in any of Pillow's modes, with what its file says about showing it."""

    image: Image.Image
    profile: bytes | None = None
    orientation: object = 1
    patient: str = ""

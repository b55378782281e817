"""Finding the image files under a folder, in an order that does not depend on the system."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from lct_tf.data import dicom
from lct_tf.data.names import natural_order
from lct_tf.data.source import Split

# Some of these cannot be decoded. They are listed so that they are reported, not passed over.
EXTENSIONS = {
    *("png", "jpg", "jpeg", "jpe", "jfif", "bmp", "tif", "tiff", "webp", "gif", "pgm", "ppm"),
    *("dcm", "dicom", "heic", "heif", "avif", "jp2", "jxl"),
}
_CLUTTER = ("__MACOSX", "@eaDir", "DICOMDIR")

Folder = tuple[str, ...]  # From the root down.


class Picture(NamedTuple):
    """A file, and what is known of it before it is opened."""

    file: str  # From the root.
    label: str
    split: Split = Split.UNASSIGNED
    client: str = ""
    patient: str = ""
    content: bytes = b""  # For a picture that lies inside another file.


def without_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot and extension.lower() in EXTENSIONS else name


def walk(
    root: str, folder: Folder = (), above: frozenset[str] = frozenset()
) -> Iterator[tuple[Folder, list[str]]]:
    """Each folder that holds images, with their names, unsorted. Links are followed."""
    path = os.path.join(root, *folder)
    real_path = os.path.realpath(path)
    if real_path in above:  # A link back up.
        return
    names, inner = [], []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _CLUTTER:
                continue
            if entry.is_dir():
                inner.append(entry.name)
            elif _is_image(entry):
                names.append(entry.name)
    if names:
        yield folder, names
    for name in sorted(inner, key=natural_order):
        yield from walk(root, (*folder, name), above | {real_path})


def _is_image(entry: os.DirEntry[str]) -> bool:
    if without_extension(entry.name) != entry.name:
        return True
    if not entry.is_file() or not os.access(entry, os.R_OK):
        return False
    with open(entry.path, "rb") as file:  # Scanners and downloads leave files without extensions.
        return dicom.is_dicom(file) or file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))

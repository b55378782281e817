"""Finding the image files under a folder, in an order that does not depend on the system."""

import dataclasses
import functools
import os
from collections.abc import Iterator

from lct_tf.data import dicom
from lct_tf.data.names import natural_order

# Some of these cannot be decoded. They are listed so that they are reported, not passed over.
EXTENSIONS = {
    *("png", "jpg", "jpeg", "jpe", "jfif", "bmp", "tif", "tiff", "webp", "gif", "pgm", "ppm"),
    *("dcm", "dicom", "heic", "heif", "avif", "jp2", "jxl"),
    *("hif", "j2k", "jpx", "jpf", "ima"),
}
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson")
_LIST_SUFFIXES = (".txt", ".lst", ".list", ".json", ".xml", ".labels", ".mat")
_TABLE_SUFFIXES = (*SHEET_SUFFIXES, *_LIST_SUFFIXES, ".parquet", ".npz")
CLUTTER = ("__MACOSX", "@eaDir", "DICOMDIR")

Folder = tuple[str, ...]  # From the root down.


def without_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot and extension.lower() in EXTENSIONS else name


@dataclasses.dataclass(frozen=True)
class Listing:
    """What one walk through a folder found."""

    root: str
    images: dict[Folder, list[str]]  # Each folder that holds images, with their names.
    tables: list[str]  # Whatever else may hold data, from the root.

    def __len__(self) -> int:
        return sum(map(len, self.images.values()))

    def files(self) -> Iterator[str]:
        """Gives each image's path from the root, in the order of the dataset's rows."""
        return iter(self._files)

    @functools.cached_property
    def _files(self) -> list[str]:
        files: list[str] = []
        for folder, names in self.images.items():
            files += map(prefix_of(folder).__add__, sorted(names, key=natural_order))
        return files


def prefix_of(folder: Folder) -> str:
    return "".join(f"{level}/" for level in folder)


def folder_of(file: str) -> Folder:
    return tuple(file.split("/")[:-1])


def list_folder(root: str) -> Listing:
    """Walks the tree once. Links are followed."""
    listing = Listing(root, {}, [])
    _walk(listing, (), frozenset())
    return listing


def _walk(listing: Listing, folder: Folder, above: frozenset[str]) -> None:
    path = os.path.join(listing.root, *folder)
    real_path = os.path.realpath(path)
    if real_path in above:  # A link back up.
        return
    names, tables, inner = [], [], []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in CLUTTER:
                continue
            if entry.is_dir():
                inner.append(entry.name)
            elif _is_image(entry):
                names.append(entry.name)
            elif entry.name.lower().endswith(_TABLE_SUFFIXES) and entry.is_file():
                tables.append(prefix_of(folder) + entry.name)
    if names:
        listing.images[folder] = names
    listing.tables.extend(sorted(tables, key=natural_order))
    for name in sorted(inner, key=natural_order):
        _walk(listing, (*folder, name), above | {real_path})


def _is_image(entry: os.DirEntry[str]) -> bool:
    if without_extension(entry.name) != entry.name:
        return True
    if not entry.is_file() or not os.access(entry, os.R_OK):
        return False
    with open(entry.path, "rb") as file:  # Scanners and downloads leave files without extensions.
        return dicom.is_dicom(file) or file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))

"""Defines a loaded dataset: one memory-mapped array of images, and a column for each fact."""

import dataclasses
import fcntl
import functools
import hashlib
import json
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data.names import folded, tidy
from lct_tf.data.pixels import without_idle_channels
from lct_tf.data.source import Split
from lct_tf.settings import DataSettings

IMAGES_FILE, COLUMNS_FILE, ABOUT_FILE = "images.u8", "columns.npz", "about.json"
NAMES_FILE = "files.jsonl"

PARQUET_ROW = re.compile(r"(.*\.parquet), row \d+(?::.*)?", re.IGNORECASE)

_FINGERPRINTED = "labels", "splits", "clients", "patients"


@dataclasses.dataclass(frozen=True)
class ImageFile:
    """Raw uint8 images on disk. Processes that map it share one copy in memory."""

    path: Path
    shape: tuple[int, int, int, int]

    def map(self) -> np.ndarray:
        """Maps the file. While the array lives, a shared lock keeps it in the cache."""
        with self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return np.asarray(np.memmap(file, np.uint8, "r", shape=self.shape))

    def names(self) -> Iterator[str]:
        """Yields each image's file, or nothing where the source has no file for each."""
        if (path := self.path.with_name(NAMES_FILE)).exists():
            with path.open("rb") as lines:
                for line in lines:
                    yield from json.loads(line)

    def checksum(self) -> str:
        status = self.path.stat()
        return _sha256(self.path, status.st_ino, status.st_ctime_ns)


@dataclasses.dataclass(frozen=True)
class Dataset:
    name: str
    image_file: ImageFile
    labels: np.ndarray  # Positions in `class_names`.
    splits: np.ndarray  # Values of `Split`, as the source gave them.
    clients: np.ndarray  # Positions in `client_names`; -1 where the source names none.
    patients: np.ndarray  # Positions in `patient_names`, or -1.
    digests: np.ndarray  # A hash of each image's pixels.
    class_names: list[str]
    client_names: list[str]
    patient_names: list[str]
    skipped: list[tuple[str, str]]  # Each file or row that was left out, and why.
    skipped_counts: dict[str, int]  # How many were left out for each reason.
    notes: list[str]  # What the reader had to decide.
    fingerprint: str  # A hash of the contents, wherever and however they were stored.
    warnings: Sequence[str] = ()  # What looks wrong with the images.
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Each column's origin.
    client_column: str = ""  # The heading that was given for the clients, if any.
    groups: np.ndarray | None = None  # Positions in `group_names`, for --group_column.
    group_names: Sequence[str] = ()
    suspected_groups: Sequence[Any] = ()  # Possible patient ids, as the fields of `Reading`s.
    bit_depths: Sequence[int] = ()  # The depths for reading further 16-bit images as these were.
    max_crop: float = 1  # The setting that it was read with.
    # Reads the same rows under other settings, if they are a run's and not the whole source's.
    reread: Callable[[DataSettings], "Dataset"] | None = None

    def cells(self, role: str) -> np.ndarray:
        """Returns each image's label, client, patient or group as text, or "" if unknown."""
        names = self.class_names if role == "label" else getattr(self, f"{role}_names")
        positions = getattr(self, f"{role}s")
        positions = np.full(len(self.labels), -1) if positions is None else positions
        return np.array([*names, ""])[positions]

    def file_names(self, rows: Iterable[int]) -> list[str]:
        names = list(self.image_file.names())
        return [names[row] if names else f"image {row}" for row in rows]

    def in_classes(self, wanted: Sequence[str]) -> tuple["Dataset", list[str]]:
        """Renumbers the labels by `wanted`. Also returns the classes that are not in it."""
        exact = {tidy(name): n for n, name in enumerate(wanted)}
        loose = {folded(name): n for n, name in enumerate(wanted)}
        positions = [exact.get(tidy(n), loose.get(folded(n), -1)) for n in self.class_names]
        labels = np.array(positions, self.labels.dtype)[self.labels]
        unknown = [self.class_names[n] for n in np.unique(self.labels[labels < 0])]
        return dataclasses.replace(self, labels=labels, class_names=list(wanted)), unknown

    @property
    def has_files(self) -> bool:
        """Tells whether each image is a file of its own, and not a row of an array or a shard."""
        first = next(self.image_file.names(), "")
        return bool(first) and not PARQUET_ROW.fullmatch(first)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.image_file.shape[1:]

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        """Opens a stored dataset. Raises ValueError if it is not what was stored."""
        about = json.loads((folder / ABOUT_FILE).read_bytes())
        image_file = ImageFile(folder / IMAGES_FILE, tuple(about.pop("shape")))
        images = image_file.map()
        weakref.finalize(image_file, len, images)  # Holds the mapping, and so its lock.
        with np.load(folder / COLUMNS_FILE) as stored:
            columns = dict(stored)
        found = fingerprint_of(image_file, about["class_names"], columns)
        if found != about["fingerprint"]:
            raise ValueError("its checksum is wrong")
        return cls(image_file=image_file, **columns, **about)


@dataclasses.dataclass(frozen=True)
class Splits:
    """Holds the dataset's row numbers for each split."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def by_row(self, count: int) -> np.ndarray:
        by_row = np.full(count, Split.UNASSIGNED, np.int8)
        by_row[self.train], by_row[self.validation] = Split.TRAIN, Split.VALIDATION
        by_row[self.test] = Split.TEST
        return by_row


def fingerprint_of(
    images: ImageFile, class_names: Sequence[str], columns: Mapping[str, np.ndarray]
) -> str:
    """Hashes a dataset's contents. Run folders hold this value, so the formula is fixed."""
    digest = hashlib.sha256(json.dumps([images.checksum(), images.shape[1:], class_names]).encode())
    for name in _FINGERPRINTED:
        digest.update(columns[name].data)
    return digest.hexdigest()


def digest_of(image: np.ndarray) -> int:
    """Hashes an image to 64 bits. A grey image gets the same with one channel as with three."""
    raw = without_idle_channels(image).tobytes()
    return int.from_bytes(hashlib.sha256(raw).digest()[:8], "little")


@functools.lru_cache(maxsize=64)
def _sha256(path: Path, *_version: int) -> str:
    return files.hash_of(path, "sha256")

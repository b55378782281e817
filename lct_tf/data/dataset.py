"""A dataset that has been read: one memory-mapped array of images, and a column for each fact."""

import dataclasses
import json
from pathlib import Path

import numpy as np

IMAGES_FILE, COLUMNS_FILE, ABOUT_FILE = "images.u8", "columns.npz", "about.json"


@dataclasses.dataclass(frozen=True)
class ImageFile:
    """Raw uint8 images on disk. Processes that map it share one copy in memory."""

    path: Path
    shape: tuple[int, int, int, int]

    def map(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, np.uint8, "r", shape=self.shape))


@dataclasses.dataclass(frozen=True)
class Dataset:
    name: str
    image_file: ImageFile
    labels: np.ndarray  # Positions in `class_names`.
    splits: np.ndarray  # Values of `Split`, as the source gave them.
    clients: np.ndarray  # Positions in `client_names`; -1 where the source names none.
    patients: np.ndarray  # Likewise, in `patient_names`.
    class_names: list[str]
    client_names: list[str]
    patient_names: list[str]
    skipped: list[tuple[str, str]]  # Each file or row that was left out, and why.
    skipped_counts: dict[str, int]  # By kind of reason.
    notes: list[str]  # What the reader had to decide.
    fingerprint: str  # Of the contents, wherever and however they were stored.

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.image_file.shape[1:]

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        about = json.loads((folder / ABOUT_FILE).read_text())
        image_file = ImageFile(folder / IMAGES_FILE, tuple(about.pop("shape")))
        image_file.map()  # Fails if the file was cut short.
        with np.load(folder / COLUMNS_FILE) as columns:
            return cls(image_file=image_file, **columns, **about)

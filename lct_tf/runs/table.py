"""Stores a run's table of images, by which it finds them again if the data or reader changes."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lct_tf import files
from lct_tf.data.cache import READER_VERSION
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import load_files, load_part, load_rows
from lct_tf.data.names import printable
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_COLUMNS = "digests", "labels", "splits", "clients", "patients", "groups"
_FACTS = (
    "class_names",
    "client_names",
    "patient_names",
    "group_names",
    "client_column",
    "fingerprint",
)


class Found(NamedTuple):
    dataset: Dataset  # The run's own rows and columns.
    difference: str = ""  # How the data now differs, in words.
    is_changed: bool = False  # The difference lies in the data, and not in the reader.
    is_edited: bool = False  # The change concerns the run's own rows.


@dataclasses.dataclass(frozen=True)
class RunTable:
    columns: dict[str, Any]
    facts: dict[str, Any]
    file_names: list[str]  # Empty if the images are rows of arrays.
    image_shape: list[int]
    reader_version: int  # The version of the reader that gave exactly this table, or 0.

    @classmethod
    def of(cls, dataset: Dataset, is_current: bool = True) -> "RunTable":
        return cls(
            {name: each for name in _COLUMNS if (each := getattr(dataset, name)) is not None},
            {name: getattr(dataset, name) for name in _FACTS},
            list(dataset.image_file.names()) if dataset.has_files else [],
            list(dataset.image_shape),
            READER_VERSION if is_current and not dataset.reread else 0,
        )

    @classmethod
    def read(cls, path: Path) -> "RunTable":
        with files.reading_ours(path):
            columns = files.read_arrays(path)
            return cls(**json.loads(columns.pop("about").tobytes()), columns=columns)

    def write(self, path: Path) -> None:
        about = json.dumps({name: each for name, each in vars(self).items() if name != "columns"})
        files.private_folder(path.parent)
        files.write_arrays(path, self.columns | {"about": np.frombuffer(about.encode(), np.uint8)})

    def find(self, data: DataSettings, read: Callable[[], Dataset]) -> Found:
        """Finds every image of the table, or says why not. `read` reads the data afresh."""
        try:
            afresh: Dataset | InputError = read()
        except InputError as error:
            afresh = error
        if isinstance(afresh, Dataset) and afresh.fingerprint == self.facts["fingerprint"]:
            return Found(afresh)
        for reader in self._readers(afresh):
            with contextlib.suppress(InputError):
                if self._is_in(images := reader(data)):
                    own = dataclasses.replace(images, **(self.facts | self.columns), reread=reader)
                    return self._compared(own, afresh, data.group_column)
        if isinstance(afresh, InputError):
            raise afresh
        lost = np.flatnonzero(~np.isin(self.columns["digests"], afresh.digests))
        example = f", such as {self.file_names[lost[0]]!r}" if self.file_names and len(lost) else ""
        raise InputError(
            f"{data.dataset} does not hold the data that this run was trained on: {len(lost):,} of "
            f"its {len(self.columns['digests']):,} images are gone or have changed"
            f"{printable(example)}."
        )

    def _readers(self, afresh: Dataset | InputError) -> Iterator[Callable[[DataSettings], Dataset]]:
        """Yields the ways to read the table's rows, the cheapest first."""
        if isinstance(afresh, Dataset) and self._is_in(afresh):
            yield load_part
        if self.file_names:
            yield functools.partial(load_files, names=self.file_names)
        if isinstance(afresh, Dataset) and (rows := self._rows_in(afresh)).min() >= 0:
            yield functools.partial(load_rows, rows=rows)

    def _is_in(self, dataset: Dataset) -> bool:
        is_alike = list(dataset.image_shape) == self.image_shape
        return is_alike and np.array_equal(dataset.digests, self.columns["digests"])

    def _rows_in(self, dataset: Dataset) -> np.ndarray:
        """Returns each image's row in the dataset, or -1. File names tell duplicates apart."""
        digests, own = dataset.digests.tolist(), self.columns["digests"].tolist()
        rows: dict[Any, int] = {digest: row for row, digest in enumerate(digests)}
        named = zip(digests, dataset.image_file.names(), strict=False)
        rows |= {key: row for row, key in enumerate(named)}
        keys = zip(own, self.file_names or [""] * len(own), strict=True)
        return np.array([rows.get(key, rows.get(key[0], -1)) for key in keys])

    def _compared(self, own: Dataset, afresh: Dataset | InputError, grouped: str | None) -> Found:
        is_changed = self.reader_version == READER_VERSION
        if isinstance(afresh, InputError):
            if grouped and not own.group_names:
                raise afresh
            return Found(own, "can no longer be read as it was", is_changed)
        rows = self._rows_in(afresh)
        if self.file_names and list(afresh.image_shape[:2]) != self.image_shape[:2]:
            by_name = {name: row for row, name in enumerate(afresh.image_file.names())}
            rows = np.array([by_name.get(name, -1) for name in self.file_names])
        groups = None if afresh.groups is None else np.where(rows < 0, -1, afresh.groups[rows])
        own = dataclasses.replace(own, groups=groups, group_names=afresh.group_names)
        pairs = [(own.splits, afresh.splits[rows])]
        for role in "label", "client", "patient":
            pairs.append((own.cells(role), afresh.cells(role)[rows]))
        edited = np.sum(np.any([then != now for then, now in pairs], axis=0) | (rows < 0))
        counts = {
            "new images": np.sum(~np.isin(afresh.digests, afresh.digests[rows[rows >= 0]])),
            "images with another class, split, client or patient": edited,
        }
        listed = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        difference = f"now has {listed}" if listed else "has changed"
        return Found(own, difference, is_changed, is_changed and bool(edited))

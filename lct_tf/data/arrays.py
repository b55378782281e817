"""Reads arrays of images and labels from files in batches, without loading them whole."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from lct_tf.data import layouts, limits
from lct_tf.data.depth import UNIT_RANGE_END
from lct_tf.data.source import Batch, Split
from lct_tf.errors import InputError
from lct_tf.files import reading

_CHUNK_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class StoredArray:
    """An array in a file, read a few rows at a time."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
    offset: int
    column_major: bool = False

    def whole(self) -> np.ndarray:
        limits.IN_MEMORY_BYTES.check(math.prod(self.shape) * self.dtype.itemsize, self.name)
        with reading(self.name), self.open() as file:
            file.seek(self.offset)
            return self._next(file, self.shape)

    def chunks(self) -> Iterator[np.ndarray]:
        if self.column_major:  # Its rows are scattered over the whole file.
            yield self.whole()
            return
        count, *row = self.shape
        step = max(1, _CHUNK_BYTES // (math.prod(row) * self.dtype.itemsize))
        with reading(self.name), self.open() as file:
            file.seek(self.offset)
            for start in range(0, count, step):
                yield self._next(file, (min(step, count - start), *row))

    def _next(self, file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape) * self.dtype.itemsize
        content = file.read(size)
        if len(content) < size:
            raise EOFError("its data ends early")
        values = np.frombuffer(content, self.dtype)
        return values.reshape(shape, order="F" if self.column_major else "C")


@dataclasses.dataclass(frozen=True)
class Part:
    """Images with their labels, from one split of one file."""

    images: StoredArray
    labels: StoredArray
    split: Split
    clients: StoredArray | None = None
    patients: StoredArray | None = None
    client: str = ""  # The client of all its images, if `clients` is not given.


def raw_batches(parts: Sequence[Part]) -> Iterator[tuple[Batch, float]]:
    for part in parts:
        _check(part)
    parts = [part for part in parts if part.images.shape[0]]
    peaks = [_brightest(part.images) for part in parts]
    for part, peak in zip(parts, peaks, strict=True):
        brightest = _scale(part.images.dtype, peak, max(peaks))
        labels = layouts.as_labels(part.labels.whole(), part.labels.name)
        clients, patients = (
            layouts.as_text(ids.whole()) if ids else np.full(len(labels), usual)
            for ids, usual in ((part.clients, part.client), (part.patients, ""))
        )
        start = 0
        for chunk in part.images.chunks():
            rows = slice(start, start + len(chunk))
            yield Batch(chunk, labels[rows], part.split, clients[rows], patients[rows]), brightest
            start = rows.stop


def _brightest(images: StoredArray) -> float:
    if images.dtype == np.uint8 and any(chunk.max() > 1 for chunk in images.chunks()):
        return 255  # Nearly always known from the first chunk.
    return layouts.brightest_of(images.chunks(), images.name)


def _scale(dtype: np.dtype, peak: float, highest_peak: float) -> float:
    """Returns the value that scales a split. All splits share one, unless it runs from 0 to 1."""
    if peak >= UNIT_RANGE_END:
        return highest_peak
    # Integers up to 1 are merely dark if another split has brighter ones.
    return 255 if dtype.kind in "ui" and highest_peak >= UNIT_RANGE_END else peak


def _check(part: Part) -> None:
    layouts.check_images(part.images.shape, part.images.dtype, part.images.name)
    count = part.images.shape[0]
    for column in filter(None, [part.labels, part.clients, part.patients]):
        fits = column is part.labels or math.prod(column.shape) == count
        if column.shape[:1] != (count,) or not fits:
            raise InputError(
                f"{column.name} has the shape {column.shape}, but there are {count} images."
            )

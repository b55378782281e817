"""Arrays of images and labels, in the layouts that people save, as batches in one layout."""

import contextlib
import dataclasses
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from lct_tf.data.source import Batch, Split
from lct_tf.errors import InputError

_CHUNK_BYTES = 2**24
_CHANNELS = (1, 3)


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns whatever a damaged file makes its reader raise into one message."""
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"Cannot read {name}: {cause}.") from error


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


def batches_of(parts: Sequence[Part]) -> Iterator[Batch]:
    for part in parts:
        _check(part)
    parts = [part for part in parts if part.images.shape[0]]
    scale = _pixel_scale([part.images for part in parts])
    for part in parts:
        labels = _labels(part.labels.whole(), part.labels.name)
        clients = as_text(part.clients.whole()) if part.clients else np.full(len(labels), "")
        start = 0
        for chunk in part.images.chunks():
            rows = slice(start, start + len(chunk))
            yield Batch(_pixels(chunk, scale), labels[rows], part.split, clients[rows])
            start = rows.stop


def as_text(values: np.ndarray) -> np.ndarray:
    values = values.reshape(-1)
    return (
        np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
    )


def _check(part: Part) -> None:
    images = part.images
    has_channels = len(images.shape) == 4 and images.shape[3] in _CHANNELS
    if not (len(images.shape) == 3 or has_channels) or 0 in images.shape[1:]:
        raise InputError(
            f"{images.name} has the shape {images.shape}; images are (count, height, width), "
            "or that with 1 or 3 channels."
        )
    if images.dtype.kind not in "uif":
        raise InputError(f"{images.name} holds {images.dtype}, not numbers.")
    for column in part.labels, part.clients:
        if column and column.shape[:1] != images.shape[:1]:
            raise InputError(
                f"{column.name} has the shape {column.shape}, "
                f"but there are {images.shape[0]} images."
            )


def _pixel_scale(arrays: Sequence[StoredArray]) -> float:
    """One factor for all splits, so that equal values stay equal."""
    if all(array.dtype == np.uint8 for array in arrays):
        return 1
    ranges = np.array([(c.min(), c.max()) for array in arrays for c in array.chunks()], float)
    low, high = ranges.min(), ranges.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"Pixels in {arrays[0].name} run from {low:g} to {high:g}; "
            "they must lie in 0-255 or 0-1."
        )
    return 255 if high <= 1 else 1


def _pixels(images: np.ndarray, scale: float) -> np.ndarray:
    if images.dtype != np.uint8:
        images = np.rint(images.astype(np.float32) * scale).astype(np.uint8)
    return images[..., None] if images.ndim == 3 else images


def _labels(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.size != len(labels):
        raise InputError(f"{name} has the shape {labels.shape}; each image needs one label.")
    if labels.dtype.kind in "SU":
        return as_text(labels)
    if labels.dtype.kind not in "buif" or not np.all(np.isfinite(labels) & (labels == labels // 1)):
        raise InputError(f"{name} holds labels that are neither whole numbers nor names.")
    return labels.reshape(-1).astype(np.int64)

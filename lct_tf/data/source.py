"""Defines what every reader of a data format produces."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lct_tf.errors import Reading


class Split(enum.IntEnum):
    UNASSIGNED = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], Split.TRAIN),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval"], Split.VALIDATION),
    **dict.fromkeys(["test", "testing"], Split.TEST),
}


@functools.lru_cache(maxsize=1024)
def split_named(text: str) -> Split | None:
    """Returns the split that a folder or a cell names, such as `Train`, `test1` or `seg_test`."""
    words = re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", text).casefold())
    splits = {SPLIT_NAMES.get(word.removesuffix("set")) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


class Batch(NamedTuple):
    """Holds some examples. Each column after the images has an entry for each, or one for all."""

    images: Sequence[np.ndarray] | np.ndarray  # Each uint8 [height, width, 1 or 3].
    label: Any  # Whole numbers, or class names.
    split: Any = Split.UNASSIGNED
    client: Any = ""
    patient: Any = ""
    files: Sequence[str] = ()  # One for each example, where they come from files of their own.
    group: Any = ""  # The cell of --group_column.
    bit_depths: Sequence[int | None] = ()  # The depths that any images of over 8 bits were read at.


class Skipped(NamedTuple):
    file: str
    reason: str
    detail: str = ""  # What differs among those with the same reason.


@dataclasses.dataclass(frozen=True)
class Contents:
    batches: Iterable[Batch]  # Read once and in turn, so that memory stays flat.
    class_names: Sequence[str] | None = None  # What numeric labels stand for, where known.
    skipped: list[Skipped] = dataclasses.field(default_factory=list)  # Grows as batches are read.
    notes: list[str] = dataclasses.field(default_factory=list)  # What the reader had to decide.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)  # Each column's origin.
    suspected: Sequence[Reading] = ()  # Possible patient ids, for a private run.


@dataclasses.dataclass(frozen=True)
class Source:
    name: str  # A short name, for messages and for recipes.
    version: str  # Cheap to compute, and different whenever `read` might give something else.
    read: Callable[[], Contents]


def version_of(files: Iterable[str | os.PathLike[str]]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(os.fsencode(file))
        with contextlib.suppress(OSError):  # The reader names a link that leads nowhere.
            status = os.stat(file)
            # The change time also catches a file that was replaced by one with its old date.
            digest.update(b" %d %d %d " % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return digest.hexdigest()

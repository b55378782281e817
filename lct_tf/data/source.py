"""What every reader of a data format produces."""

import dataclasses
import enum
import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np


class Split(enum.IntEnum):
    UNASSIGNED = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some examples. Each column beside the images has one entry for each, or one for all."""

    images: np.ndarray  # uint8 [examples, height, width, 1 or 3]
    labels: np.ndarray  # Whole numbers, or class names.
    split: np.ndarray | Split = Split.UNASSIGNED
    client: np.ndarray | str = ""


@dataclasses.dataclass(frozen=True)
class Contents:
    batches: Iterable[Batch]  # Read once and in turn, so that memory stays flat.
    class_names: Sequence[str] | None = None  # What numeric labels stand for, where known.


@dataclasses.dataclass(frozen=True)
class Source:
    name: str  # Short, for people and for recipes.
    version: str  # Cheap to compute, and different whenever `read` might give something else.
    read: Callable[[], Contents]


def version_of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        status = file.stat()
        # The change time also catches a file that was replaced by one with its old date.
        facts = str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii(facts).encode())
    return digest.hexdigest()

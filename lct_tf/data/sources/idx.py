"""A folder of IDX files, plain or gzipped, as MNIST, Fashion-MNIST and EMNIST come."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

import numpy as np

from lct_tf.data.arrays import Part, StoredArray, raw_batches
from lct_tf.data.layouts import in_pixels
from lct_tf.data.source import Contents, Source, Split, version_of
from lct_tf.errors import InputError
from lct_tf.files import reading

FILE_NAME = re.compile(
    r"(?P<set>.*?)(?P<split>train|t10k|test)-(?P<kind>images|labels)[-.]idx\d[-.]ubyte(\.gz)?"
)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def source(folder: Path, paths: Sequence[Path]) -> Source:
    matches = {path: match for path in paths if (match := FILE_NAME.fullmatch(path.name))}
    sets = sorted({match["set"].strip("-_") for match in matches.values()})
    if len(sets) > 1:
        raise InputError(f"{folder} mixes the datasets {sets}; give each a folder of its own.")
    roles = {
        (Split.TRAIN if match["split"] == "train" else Split.TEST, match["kind"]): path
        for path, match in matches.items()
    }
    for (split, kind), path in roles.items():
        partner = "labels" if kind == "images" else "images"
        if (split, partner) not in roles:
            raise InputError(f"{path} has no file of {partner} beside it.")

    def read() -> Contents:
        parts = [
            Part(_array(roles[split, "images"]), _array(roles[split, "labels"]), split)
            for split in sorted({split for split, _ in roles})
        ]
        batches = in_pixels(raw_batches(parts))
        if sets[0].startswith("emnist"):  # NIST stores these on their side.
            batches = (b._replace(images=np.swapaxes(b.images, 1, 2)) for b in batches)
        return Contents(batches)

    return Source(sets[0] or folder.name, version_of(paths), read)


def _array(path: Path) -> StoredArray:
    with reading(path), _open(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES:
            raise InputError(f"{path} is not an IDX file.")
        shape = tuple(np.frombuffer(file.read(4 * magic[3]), ">u4", count=magic[3]).tolist())
    dtype = np.dtype(_DTYPES[magic[2]])
    return StoredArray(str(path), shape, dtype, lambda: _open(path), offset=4 + 4 * len(shape))


def _open(path: Path) -> IO[bytes]:
    # By content, since browsers unpack downloads and keep the name.
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")

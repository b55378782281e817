"""Caches on disk the features from a model's frozen part, so that they are computed once."""

import contextlib
import functools
import hashlib
import os
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from lct_tf import files

_MOST_BYTES = 4 * 10**9  # Beyond this, the files that were used longest ago are deleted.
_SPARED_SECONDS = 3600  # Files used this recently are kept, as the next round may need them.


def cached(
    identity: bytes, shape: tuple[int, ...], compute: Callable[[], Iterable[np.ndarray]]
) -> np.ndarray:
    """Maps the float32 features of this identity. `compute` gives them in batches if need be.

    The file ends with a CRC of its name and its features. If that is wrong, it is made again.
    """
    path = files.cache_folder("features") / f"{hashlib.sha256(identity).hexdigest()[:32]}.f32"
    with contextlib.suppress(OSError, ValueError):  # It is missing, or cut short.
        status = path.stat()
        if _is_intact(path, status.st_ino, status.st_size, status.st_mtime_ns):
            os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))
            return np.asarray(np.memmap(path, np.float32, "r", shape=shape))
    _make_room()
    with files.replacing(path) as file:
        crc = zlib.crc32(path.name.encode())
        for batch in compute():
            file.write(content := batch.tobytes())
            crc = zlib.crc32(content, crc)
        file.write(crc.to_bytes(4, "little"))
    return np.asarray(np.memmap(path, np.float32, "r", shape=shape))


@functools.cache
def _is_intact(path: Path, *_version: int) -> bool:
    content = np.memmap(path, np.uint8, "r").data
    crc = zlib.crc32(content[:-4], zlib.crc32(path.name.encode()))
    return crc == int.from_bytes(content[-4:], "little")


def _make_room() -> None:
    with contextlib.suppress(FileNotFoundError):  # Another worker may be tidying up too.
        stored = {path: path.stat() for path in files.cache_folder("features").iterdir()}
        room, lately = _MOST_BYTES, time.time() - _SPARED_SECONDS
        for path in sorted(stored, key=lambda path: -stored[path].st_atime):
            if (room := room - stored[path].st_size) < 0 and stored[path].st_atime < lately:
                path.unlink()

"""Keeps on disk what a model's frozen part makes of some images, so that it runs only once."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable

import numpy as np

from lct_tf import files

_MOST_BYTES = 4 * 10**9  # Beyond this, the files that were used longest ago are deleted.
_SPARED_SECONDS = 3600  # Or a large run would keep deleting what its next round needs.


def cached(
    identity: bytes, shape: tuple[int, ...], compute: Callable[[], Iterable[np.ndarray]]
) -> np.ndarray:
    """Maps the float32 features of this identity. `compute` gives them in batches if need be."""
    path = files.cache_folder("features") / f"{hashlib.sha256(identity).hexdigest()[:32]}.f32"
    with contextlib.suppress(OSError, ValueError):  # It is missing, or cut short.
        os.utime(path)
        return np.asarray(np.memmap(path, np.float32, "r", shape=shape))
    _make_room()
    with files.replacing(path) as file:
        for batch in compute():
            file.write(batch.tobytes())
    return np.asarray(np.memmap(path, np.float32, "r", shape=shape))


def _make_room() -> None:
    with contextlib.suppress(FileNotFoundError):  # Another worker may be tidying up too.
        stored = {path: path.stat() for path in files.cache_folder("features").iterdir()}
        room, lately = _MOST_BYTES, time.time() - _SPARED_SECONDS
        for path in sorted(stored, key=lambda path: -stored[path].st_mtime):
            if (room := room - stored[path].st_size) < 0 and stored[path].st_mtime < lately:
                path.unlink()

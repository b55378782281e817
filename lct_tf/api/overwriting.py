"""Lets a command write again to a path that the user names, but only over its own output."""

import contextlib
from pathlib import Path

from lct_tf import files
from lct_tf.errors import InputError, RunError


def check_replaceable(path: Path, flag: str, kind: str = "table") -> None:
    """Refuses a file that holds anything other than the very bytes that lct wrote."""
    with files.reading(path):
        if not path.exists() or not path.stat().st_size:
            return
        with contextlib.suppress(RunError):
            if _record_of(path).exists():
                return
    raise InputError(
        f"{path} holds another {kind}, or was edited since lct wrote it. Choose another {flag}, "
        "or delete the file."
    )


def record_written(path: Path) -> None:
    with contextlib.suppress(RunError):  # Without a cache, the file is just never replaced.
        files.write_bytes(_record_of(path), b"")


def _record_of(path: Path) -> Path:
    return files.cache_folder("written") / files.hash_of(path, "sha256")

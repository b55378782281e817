"""Keeps a command from writing over a file that somebody has edited."""

import contextlib
import itertools
import logging
from pathlib import Path

from lct_tf import files
from lct_tf.errors import InputError, RunError

_log = logging.getLogger(__name__)


def check_replaceable(path: Path, flag: str, kind: str = "table") -> None:
    if not _is_replaceable(path):
        raise InputError(
            f"{path} holds another {kind}, or was edited since lct wrote it. Choose another "
            f"{flag}, or delete the file."
        )


def move_aside_if_edited(path: Path) -> None:
    """Renames a file that the user has edited, by adding a number, so it is not overwritten."""
    if not _is_replaceable(path):
        numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(1))
        with files.writing(path):
            kept = path.rename(next(each for each in numbered if not each.exists()))
        _log.info("%s may have been edited, so it is kept as %s.", path, kept.name)


def record_written(path: Path) -> None:
    with contextlib.suppress(RunError):  # Without a cache, the file is just never replaced.
        files.write_bytes(_record_of(path), b"")


def _is_replaceable(path: Path) -> bool:
    """Tells whether a file is missing, empty, or holds the very bytes that lct wrote."""
    with files.reading(path):
        if not path.exists() or not path.stat().st_size:
            return True
        with contextlib.suppress(RunError):
            return _record_of(path).exists()
    return False


def _record_of(path: Path) -> Path:
    return files.cache_folder("written") / files.hash_of(path, "sha256")

"""Keeps checksummed copies of a run's text files, since people may edit or delete those."""

import functools
import logging
from pathlib import Path

from lct_tf import files

FOLDER = "copies"

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def save(path: Path, content: bytes) -> None:
    """Stores what has just been written to `path`."""
    with files.writing(path.parent / FOLDER):
        (path.parent / FOLDER).mkdir(exist_ok=True)
    files.write_checked(_copy_of(path), content, files.SHARED)


def saved(path: Path) -> bytes | None:
    return files.read_checked(_copy_of(path))


def read(path: Path) -> bytes | None:
    """Returns the copy if there is a whole one, and else the file, if that exists."""
    copy = saved(path)
    content = path.read_bytes() if path.exists() else None
    if copy and not (content or b"").startswith(copy):  # A live log can be a line ahead.
        _warn_once("%s was changed or removed, so its copy in %s/ is used.", path, FOLDER)
    return copy or content


def _copy_of(path: Path) -> Path:
    return path.parent / FOLDER / f"{path.name}.gz"

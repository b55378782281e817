"""Reads a source once into a folder that later runs, and all workers, only map."""

import contextlib
import dataclasses
import fcntl
import hashlib
import logging
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from lct_tf import files
from lct_tf.data.aliases import check_groups
from lct_tf.data.dataset import ABOUT_FILE, IMAGES_FILE, NAMES_FILE, Dataset
from lct_tf.data.source import Source
from lct_tf.data.storing import store
from lct_tf.settings import DataSettings

_log = logging.getLogger(__name__)

READER_VERSION = 3  # Raise it whenever a reader would give another result for the same files.
_CHECKSUM_FILE = "names.sha256"


def cached(source: Source, settings: DataSettings, part: object = None) -> Dataset:
    """Returns the dataset of `source` from the cache, and removes versions that no run uses.

    `part` tells a selection of the images from the whole, and from other selections.
    """
    dataset = _stored(source, settings, part)
    check_groups(dataset, settings.group_column)
    column = settings.client_column or ""
    return dataclasses.replace(dataset, client_column=column, max_crop=settings.max_crop)


def _stored(source: Source, settings: DataSettings, part: object) -> Dataset:
    home = files.cache_folder("data") / _digest((settings, "part") if part else settings)
    folder = home / _digest((READER_VERSION, source.version, part))
    with files.writing(home), FileLock(home.with_suffix(".lock"), mode=files.PRIVATE):
        for other in set(home.glob("*")) - {folder}:
            _remove_if_unused(other)
        if dataset := _intact(folder):
            return dataset
        if folder.exists():
            _log.warning("The cached copy of %s is damaged, so it is read again.", source.name)
        with _incoming(home) as incoming:
            store(source, settings, incoming)
            files.write_bytes(incoming / _CHECKSUM_FILE, _names_checksum(incoming))
            _replace(folder, incoming)
        return Dataset.open(folder)


def kept(source: Source, settings: DataSettings) -> Path:
    """Stores a source that has no files to watch, in a folder named for its contents."""
    home = files.cache_folder("imported")
    lock = FileLock(home / "incoming.lock", mode=files.PRIVATE)
    with files.writing(home), lock, _incoming(home) as incoming:
        store(source, settings, incoming)
        folder = home / Dataset.open(incoming).fingerprint[:16]
        _replace(folder, incoming)
        return folder


def _intact(folder: Path) -> Dataset | None:
    damage = OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile
    with contextlib.suppress(*damage):
        if (folder / _CHECKSUM_FILE).read_bytes() == _names_checksum(folder):
            return Dataset.open(folder)
    return None


def _names_checksum(folder: Path) -> bytes:
    """Hashes the names of files, clients and patients, which the fingerprint leaves out."""
    sums = (files.hash_of(folder / name, "sha256") for name in (ABOUT_FILE, NAMES_FILE))
    return " ".join(sums).encode()


@contextlib.contextmanager
def _incoming(home: Path) -> Iterator[Path]:
    folder = home / "incoming"
    shutil.rmtree(folder, ignore_errors=True)
    files.private_folder(folder)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _replace(folder: Path, incoming: Path) -> None:
    """Moves file by file, so that a run which uses `folder` never finds one missing."""
    files.private_folder(folder)
    for file in sorted(incoming.iterdir(), key=lambda file: file.name == ABOUT_FILE):
        file.replace(folder / file.name)


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(BlockingIOError):
        with contextlib.suppress(FileNotFoundError), (folder / IMAGES_FILE).open("rb") as images:
            fcntl.flock(images, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder, ignore_errors=True)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]

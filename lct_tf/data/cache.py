"""Reads a source once into a folder that later runs, and all workers, only map."""

import contextlib
import hashlib
import shutil
import zipfile
from pathlib import Path

from filelock import FileLock

from lct_tf import files
from lct_tf.data.dataset import Dataset
from lct_tf.data.source import FirstRelease, Source
from lct_tf.data.storing import store
from lct_tf.settings import DataSettings

_READER_VERSION = 2  # Raise it whenever a reader would give another result for the same files.


def cached(source: Source, settings: DataSettings, release: FirstRelease | None = None) -> Dataset:
    """The dataset of `source`. Only the latest version under the same settings is kept."""
    home = files.cache_folder("data") / _digest((settings, release))
    folder = home / _digest((_READER_VERSION, source.version))
    with files.writing(home), FileLock(home.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
            return Dataset.open(folder)
        shutil.rmtree(home, ignore_errors=True)
        _fill(folder, source, settings)
        return Dataset.open(folder)


def kept(source: Source, settings: DataSettings) -> Path:
    """Stores a source that has no files to watch, in a folder named for its contents."""
    home = files.cache_folder("imported")
    incoming = home / "incoming"
    with files.writing(home), FileLock(home / "incoming.lock"):
        shutil.rmtree(incoming, ignore_errors=True)
        _fill(incoming, source, settings)
        folder = home / Dataset.open(incoming).fingerprint[:16]
        shutil.rmtree(folder, ignore_errors=True)
        return incoming.rename(folder)


def _fill(folder: Path, source: Source, settings: DataSettings) -> None:
    folder.mkdir(parents=True)
    try:
        store(source, settings, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]

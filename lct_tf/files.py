"""Reads and writes files, atomically and with checksums, so that damage never goes unseen.

A file is readable by its owner alone, unless the caller says that it is `SHARED`.
"""

import concurrent.futures
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from lct_tf.errors import InputError, RunError

PARTIAL_SUFFIX = ".partial"
PRIVATE = 0o600
SHARED = 0o666  # The umask still applies. Only for a file that neither holds nor names an image.

_CACHES_OF_IMAGES = "data", "imported", "features", "sheets", "scratch", "unpacked", "sites"
_CACHE_ENTRY = re.compile(r"\.?[0-9a-f]{12}.*|tmp\w{8}|incoming(\.lock)?")


def cache_folder(purpose: str) -> Path:
    """Creates and returns a private folder under `$LCT_CACHE`, or else under `~/.cache/lct-tf`."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("LCT_CACHE") or user_cache / "lct-tf").absolute()
    for folder in (root / name for name in _CACHES_OF_IMAGES):
        with contextlib.suppress(OSError):
            if folder.stat().st_mode & 0o077:  # Earlier releases left these open.
                # $LCT_CACHE may be a folder of the user's, with a `data` of their own in it.
                entries = list(folder.iterdir())
                ours = [each for each in entries if _CACHE_ENTRY.fullmatch(each.name)]
                for path in [folder] if ours == entries else ours:
                    make_private(path)
    return private_folder(root / purpose)


def private_folder(path: Path) -> Path:
    """Creates a folder and its missing parents for their owner alone. It changes no other."""
    with writing(path):
        if not path.parent.exists():
            private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
    return path


def make_private(path: Path) -> None:
    """Makes an existing file, or a folder and its contents, accessible to the owner alone."""
    with contextlib.suppress(OSError):  # It may be missing, read-only or another user's.
        # The folder comes last, so one that is private has nothing left to change.
        for each in *path.rglob("*"), path:
            if not each.is_symlink() and (mode := each.stat().st_mode) & 0o077:
                each.chmod(mode & 0o700)


def user_path(given: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(given))  # Path's own method raises on an unknown ~name.


def destination(given: str | os.PathLike[str], suffix: str) -> Path:
    """Validates an output path. The suffix keeps a typo from overwriting something else."""
    path = user_path(given)
    if path.suffix.lower() != suffix or os.path.isdir(path):
        raise InputError(f"Cannot write {path}: it must be the name of a {suffix} file.")
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def reading_ours(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong with a file that we wrote into a message that names it."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or was not written by lct-tf"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def opened(path: Path, how: Literal["wb", "ab"], mode: int = PRIVATE) -> BinaryIO:
    """Opens a file to write or append. A new one has its mode from the moment of creation."""
    return open(path, how, opener=lambda name, flags: os.open(name, flags, mode))


@contextlib.contextmanager
def replacing(path: Path, mode: int = PRIVATE) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    with writing(path):
        try:
            with opened(partial, "wb", mode) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


def remove_partials(folder: Path, name_pattern: str) -> None:
    """Deletes what killed processes left of the files whose names match the pattern."""
    for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
        if re.fullmatch(rf"\.({name_pattern})\.\d+", path.stem) and path.is_file():
            with writing(path):
                path.unlink()


def write_bytes(path: Path, content: bytes, mode: int = PRIVATE) -> None:
    with replacing(path, mode) as file:
        file.write(content)


def write_json(path: Path, value: Any, indent: int | None = 2, mode: int = PRIVATE) -> None:
    write_bytes(path, (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode(), mode)


def write_arrays(path: Path, arrays: Mapping[str, Any], mode: int = PRIVATE) -> None:
    """Writes an npz file, packed in memory because an interrupted zip complains when collected."""
    packed = io.BytesIO()
    # On a thread, because Ctrl-C reaches only the main one.
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(np.savez, packed, **arrays).result()
    write_bytes(path, packed.getvalue(), mode)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Reads an npz file of ours. Unlike `np.load`, it checks each CRC before it parses anything."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(str(error)) from error


def hash_of(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()


def write_checked(path: Path, content: bytes, mode: int = PRIVATE) -> None:
    """Writes a gzip file, for the sake of its checksum."""
    write_bytes(path, gzip.compress(content, compresslevel=1, mtime=0), mode)


def read_checked(path: Path) -> bytes | None:
    """Returns what `write_checked` stored, or None if that is missing, empty or damaged."""
    try:
        return gzip.decompress(path.read_bytes()) or None
    except (OSError, EOFError, zlib.error):
        return None


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns whatever a damaged file makes its reader raise into one message."""
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        file = getattr(error, "filename", None) or name
        raise InputError(f"Cannot read {file}: {cause}.") from error

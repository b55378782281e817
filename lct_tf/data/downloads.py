"""Downloads files into the cache, which they enter only when complete and verified."""

import hashlib
import lzma
import os
import shutil
from pathlib import Path

from filelock import FileLock

from lct_tf import files
from lct_tf.errors import InputError


def download(url: str, checksum: str | None = None) -> Path:
    """Returns the file's place in the cache. An `.lzma` file is unpacked.

    With `$LCT_MIRROR` set, the file of the same name is fetched from there instead.
    """
    name = _file_name(url)
    fetched = files.cache_folder("downloads") / name
    path = fetched.with_name(name.removesuffix(".lzma"))
    if mirror := os.environ.get("LCT_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}"
    # Without a published checksum, the file is checked against its hash at download time.
    own = files.cache_folder("checksums") / f"{path.name}.gz"
    with FileLock(f"{path}.lock", mode=files.PRIVATE):
        expected = checksum or (files.read_checked(own) or b"").decode()
        if expected and path.exists() and _mismatch(path, expected):
            path.unlink()
        is_unrecorded = not (expected and path.exists())
        if not (path.exists() or fetched.exists()):
            fetch(url, fetched, checksum)
        if not path.exists():
            _unpack(fetched, path, url)
        if is_unrecorded and not checksum:
            files.write_checked(own, f"sha256:{files.hash_of(path, 'sha256')}".encode())
    return path


def fetch(url: str, path: Path, checksum: str | None) -> None:
    """Downloads to `path`. A checksum is written as `sha256:HEX` or `md5:HEX`."""
    from lct_tf.data.transfer import transfer  # Its libraries would slow every command's start.

    # Named by the whole address, since datasets share file names.
    unchecked = files.cache_folder("downloads") / hashlib.sha256(url.encode()).hexdigest()[:16]
    with FileLock(f"{unchecked}.lock", mode=files.PRIVATE), files.writing(path):
        transfer(url, unchecked, _file_name(url))
        if checksum and (mismatch := _mismatch(unchecked, checksum)):
            unchecked.unlink()
            raise InputError(f"Cannot download {url}: {mismatch}.")
        shutil.move(unchecked, path)


def _file_name(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[2]


def _mismatch(path: Path, checksum: str) -> str | None:
    """Says how the file's hash differs from the checksum, if it does."""
    algorithm, _, expected = checksum.partition(":")
    found = files.hash_of(path, algorithm)
    return None if found == expected else f"its {algorithm.upper()} is {found}, not {expected}"


def _unpack(packed: Path, path: Path, url: str) -> None:
    for leftover in path.parent.glob(f".{path.name}.*{files.PARTIAL_SUFFIX}"):
        leftover.unlink()
    try:
        with lzma.open(packed) as source, files.replacing(path) as file:
            shutil.copyfileobj(source, file)
    except (lzma.LZMAError, EOFError) as error:
        packed.unlink()
        raise InputError(f"Cannot download {url}: it is damaged or cut short.") from error
    packed.unlink()

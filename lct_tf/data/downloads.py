"""Downloads that enter the cache only whole and verified."""

import hashlib
import http.client
import lzma
import os
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from lct_tf import files
from lct_tf.errors import InputError

_BLOCK = 2**20


def download(url: str, md5: str | None = None) -> Path:
    """The file's place in the cache. An `.lzma` file is unpacked, which also checks it.

    With `$LCT_MIRROR` set, the file of the same name is fetched from there instead.
    """
    name = url.partition("?")[0].rpartition("/")[2]
    path = files.cache_folder("downloads") / name.removesuffix(".lzma")
    if mirror := os.environ.get("LCT_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            for leftover in path.parent.glob(f".{path.name}.*{files.PARTIAL_SUFFIX}"):
                leftover.unlink()
            blocks = _fetched(url, name, md5)
            with files.replacing(path) as file:
                file.writelines(_unpacked(blocks, url) if name.endswith(".lzma") else blocks)
    return path


def _fetched(url: str, name: str, md5: str | None) -> Iterator[bytes]:
    digest, received = hashlib.md5(usedforsecurity=False), 0
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            size = int(response.headers.get("Content-Length", 0))
            with tqdm(desc=name, total=size or None, unit="B", unit_scale=True) as bar:
                while block := response.read(_BLOCK):
                    digest.update(block)
                    received += len(block)
                    bar.update(len(block))
                    yield block
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {url}: {getattr(error, 'reason', error)}.") from error
    if received < size:
        raise InputError(f"Cannot download {url}: it ended after {received:,} of {size:,} bytes.")
    if md5 and digest.hexdigest() != md5:
        raise InputError(f"Cannot download {url}: its MD5 is {digest.hexdigest()}, not {md5}.")


def _unpacked(blocks: Iterator[bytes], url: str) -> Iterator[bytes]:
    unpacker = lzma.LZMADecompressor()
    try:
        for block in blocks:
            yield unpacker.decompress(block, _BLOCK)
            while not (unpacker.needs_input or unpacker.eof):
                yield unpacker.decompress(b"", _BLOCK)
    except (lzma.LZMAError, EOFError) as error:
        raise InputError(f"Cannot download {url}: it is damaged ({error}).") from error
    if not unpacker.eof:
        raise InputError(f"Cannot download {url}: it is cut short.")

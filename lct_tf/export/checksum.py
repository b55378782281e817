"""Stores a model file's SHA-256 as the comment of the zip at its end, which readers skip."""

import hashlib
import io
import zipfile

_MARK = b"lct-tf sha256 "
_DIGITS = 64


def with_checksum(labelled_model: bytes) -> bytes:
    buffer = io.BytesIO(labelled_model)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = _MARK + bytes(_DIGITS)
    covered = buffer.getvalue()[:-_DIGITS]
    return covered + _digest(covered)


def has_checksum(content: bytes) -> bool:
    return _MARK in content


def matches_checksum(content: bytes) -> bool:
    return _digest(content[:-_DIGITS]) == content[-_DIGITS:]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()

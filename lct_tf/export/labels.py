"""Stores class names as `labels.txt` in a zip at a model file's end, as TFLite tools expect."""

import io
import zipfile
import zlib
from collections.abc import Sequence

LABELS_FILE = "labels.txt"


def with_labels(model: bytes, class_names: Sequence[str]) -> bytes:
    buffer = io.BytesIO(model)
    lines = "".join(" ".join(name.splitlines()) + "\n" for name in class_names)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS_FILE), lines)  # Undated, so that exports repeat.
    return buffer.getvalue()


def read_labels(model: bytes) -> list[str] | None:
    try:
        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            return archive.read(LABELS_FILE).decode().splitlines()
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return None

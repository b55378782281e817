"""The encoding of a text file."""

import codecs
import re
from pathlib import Path

import chardet

from lct_tf.data.source import Revised
from lct_tf.errors import InputError

_FIRST_RELEASE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# On a short table these are taken for the commoner encodings. --encoding still reads them.
_RARE = ("cp1257", "cp1258", "cp874", "tis-620", "koi8-u")


def encoding_of(path: Path, given: str | None, notes: list[str], first_release: bool) -> str:
    content = path.read_bytes()
    encoding = checked(given) if given else detect(content, first_release)
    if given:
        try:
            content.decode(encoding)
        except UnicodeError as error:
            raise InputError(f"--encoding={given} does not fit {path}: {error}.") from None
    elif not encoding.startswith("utf-8"):
        note = f"{path.name} is read as {encoding}. If names look wrong, give --encoding."
        notes.append(note if encoding in _FIRST_RELEASE else Revised(note))
    return "utf-8-sig" if encoding == "utf-8" else encoding


def detect(content: bytes, first_release: bool = False) -> str:
    """Asks chardet about the distinct cells, because thousands of file names drown the labels."""
    cells = (match[0] for match in re.finditer(rb"[^,;\t\r\n]+", content))
    telling = dict.fromkeys(cell for cell in cells if not cell.isascii() or b"\0" in cell)
    result = chardet.detect(
        b" ".join(telling),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        include_encodings=_FIRST_RELEASE if first_release else None,
        exclude_encodings=_RARE,
    )
    return codecs.lookup(result["encoding"] or "utf-8").name


def checked(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding={encoding} is not a text encoding such as utf-8, cp1252 or shift_jis."
        ) from None
    return codecs.lookup(encoding).name

"""The encoding of a text file."""

import codecs
import re
from pathlib import Path

import chardet

from lct_tf.errors import InputError

# On a short table these are taken for the commoner encodings. --encoding still reads them.
_RARE = ("cp1250", "cp1257", "cp1258", "cp874", "tis-620", "koi8-u", "utf-7")
_SUPERSETS = {"ascii": "utf-8", "iso8859-1": "cp1252"}
_CELL = re.compile(rb"[^,;\t\r\n]+")
_ID = re.compile(rb"(?=.*[0-9])[ -~]+")


def encoding_of(path: Path, given: str | None, notes: list[str]) -> str:
    content = path.read_bytes()
    encoding = checked(given) if given else detect(content)
    if given:
        try:
            content.decode(encoding)
        except UnicodeError as error:
            raise InputError(f"--encoding={given} does not fit {path}: {error}.") from None
    elif not encoding.startswith("utf-8"):
        notes.append(f"{path.name} is read as {encoding}. If names look wrong, give --encoding.")
    return "utf-8-sig" if encoding == "utf-8" else encoding


def detect(content: bytes) -> str:
    """Asks chardet about the distinct words, because thousands of file names drown the labels."""
    cells = (match[0] for match in _CELL.finditer(content))
    words = dict.fromkeys(b"0" if _ID.fullmatch(cell) else cell for cell in cells)
    sample = b"\n".join(words) + b"\n"
    result = chardet.detect(
        sample,
        max_bytes=len(sample),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=False,
        exclude_encodings=_RARE,
    )
    name = codecs.lookup(result["encoding"] or "utf-8").name
    return _SUPERSETS.get(name, name)


def checked(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding={encoding} is not a text encoding such as utf-8, cp1252 or shift_jis."
        ) from None
    return codecs.lookup(encoding).name

"""Names as people type them: what counts as the same, and in which order they go."""

import re
import unicodedata

_DIGITS = re.compile("([0-9]{1,18})")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\xad"))
_JOINERS = "\u200c\u200d"  # Part of the spelling in Persian and Indic scripts.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


def tidy(text: str) -> str:
    """Without stray spaces and invisible marks, in one Unicode form, and `1.0` as `1`."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    text = " ".join(text.split())
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def folded(text: str) -> str:
    return tidy(text).casefold()


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key under which `2` comes before `10`."""
    parts: list[str | int] = [*_DIGITS.split(text.casefold())]
    parts[1::2] = map(int, parts[1::2])
    return parts, text


def printable(text: str) -> str:
    """Keeps a name from steering a terminal, or from failing to be written as UTF-8."""
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)

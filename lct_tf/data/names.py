"""Names as people type them: what counts as the same, and in which order they go."""

import collections
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

_DIGITS = re.compile("([0-9]{1,18})")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\xad"))
_JOINERS = "\u200c\u200d"  # Part of the spelling in Persian and Indic scripts.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0{1,2}")
_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
_STRAY_END = re.compile(r"(?<=[\w)]) ?[.,;:。、]+$")
# Separators, but not a sign as in `A-`, nor what stands between digits as in `1.5`.
_SEPARATORS = re.compile(
    r"(?<=[^\W\d])[-\u2013_ ./]+(?=\w)|(?<=\d)[-\u2013_ ]+(?=[^\W\d])"
    r"|['\u2019\"*!?()\[\]\0]|^_|_$|^\.(?=\D)|(?<=[^\W\d]{4})-$"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_CYRILLIC_TWINS = str.maketrans("\u0430\u0435\u043e\u0440\u0441\u0443\u0445", "aeopcyx")


def tidy(text: str) -> str:
    """Without stray spaces and invisible marks, in one Unicode form, and `1.0` as `1`."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    text = " ".join(text.split())
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def folded(text: str) -> str:
    return tidy(text).casefold()


def plain(heading: str) -> str:
    """Leaves only letters and digits, so that headings compare however they are punctuated."""
    return re.sub(r"[\W_]", "", folded(heading)) or heading


def listed(names: Sequence[str], most: int = 30) -> str:
    names = [name for name in dict.fromkeys(names) if name]
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(repr, names[:most])) + more or "no other column"


def canonical(text: str) -> str:
    """Also undoes full-width letters, a stray full stop or comma at the end, and leading zeros."""
    text = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return re.sub(r"^0+(?=\d+$)", "", _STRAY_END.sub("", tidy(text)))


def lookalikes(counts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Yields pairs of names that may be one name typed in two ways, the commoner first.

    They differ in separators, accents or a plural, or one is rare and a typing slip from the other.
    """
    by_outline: dict[str, str] = {}
    by_remainder: dict[str, str] = {}
    for name, count in collections.Counter(counts).most_common():
        outline = _outline(name)
        remainders = _without_one_letter(outline)
        near = [by_remainder[each] for each in remainders if each in by_remainder]
        if outline in by_outline:
            if by_outline[outline].casefold() != name.casefold():
                yield by_outline[outline], name
        elif commoner := [other for other in near if counts[other] >= 4 * count]:
            yield commoner[0], name
        by_outline.setdefault(outline, name)
        for each in remainders:
            by_remainder.setdefault(each, name)


def _outline(name: str) -> str:
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", name.casefold()))
    outline = _SEPARATORS.sub("", letters.translate(_CYRILLIC_TWINS)) or name
    return outline.removesuffix("s") if len(outline) > 3 else outline


def _without_one_letter(word: str) -> list[str]:
    """The last letter stays, because it often tells `type a` from `type b`."""
    if not (4 <= len(word) <= 40 and word.isalpha()):
        return []
    return [word, *(word[:n] + word[n + 1 :] for n in range(len(word) - 1))]


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key under which `2` comes before `10`."""
    parts: list[str | int] = [*_DIGITS.split(text.casefold())]
    parts[1::2] = map(int, parts[1::2])
    return parts, text


def printable(text: str) -> str:
    """Keeps a name from steering a terminal, or from failing to be written as UTF-8."""
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)

"""Finds images that came out black or blank, which usually means that they were read wrongly."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

_BLACK_BELOW = 16  # Where 12-bit data ends when it is read as 16 bits.
_NOISE = 2  # Compression leaves this much unevenness in a plain image.
_ROWS_AT_ONCE = 1024

_BLACK = (
    "black or nearly so",
    "They may be masks, or have another --bit_depth or scale than the rest.",
)
_BLANK = "blank, in plain white or grey", "Check their transparency, depth or DICOM window."


def blank_notes(images: np.ndarray, files: Iterator[str]) -> list[str]:
    """Counts black and blank images, and names the first of each kind, by its file if any."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    examples: dict[tuple[str, str], str] = {}
    for start in range(0, len(images), _ROWS_AT_ONCE):
        chunk = images[start : start + _ROWS_AT_ONCE]
        names = list(itertools.islice(files, len(chunk)))
        brightest, darkest = chunk.max(axis=(1, 2, 3)), chunk.min(axis=(1, 2, 3))
        is_black = brightest < _BLACK_BELOW
        is_blank = ~is_black & (brightest - darkest <= _NOISE)
        for kind, found in (_BLACK, is_black), (_BLANK, is_blank):
            if found.any():
                first = int(found.argmax())
                name = repr(names[first]) if names else f"number {start + first + 1:,}"
                examples.setdefault(kind, name)
                counts[kind] += int(found.sum())
    return [
        f"{count:,} of {len(images):,} images came out {look}, such as "
        f"{examples[look, advice]}. {advice}"
        for (look, advice), count in counts.items()
    ]

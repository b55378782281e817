"""Finds images that came out black or blank, which usually means that they were read wrongly."""

import collections
from collections.abc import Sequence

import numpy as np

_BLACK_BELOW = 16  # Where 12-bit data ends when it is read as 16 bits.
_NOISE = 2  # Compression leaves this much unevenness in a plain image.

_BLACK = (
    "black or nearly so",
    "They may be masks, or have another --bit_depth or scale than the rest.",
)
_BLANK = "blank, in plain white or grey", "Check their transparency, depth or DICOM window."


class Blanks:
    """Counts black and blank images, and remembers the first of each kind."""

    def __init__(self) -> None:
        self._seen = 0
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, images: np.ndarray, files: Sequence[str] = ()) -> None:
        """Takes uint8 `[count, height, width, channels]`, with their file names, if any."""
        brightest, darkest = images.max(axis=(1, 2, 3)), images.min(axis=(1, 2, 3))
        is_black = brightest < _BLACK_BELOW
        is_blank = ~is_black & (brightest - darkest <= _NOISE)
        for kind, found in (_BLACK, is_black), (_BLANK, is_blank):
            if found.any():
                first = int(found.argmax())
                name = repr(files[first]) if len(files) else f"number {self._seen + first + 1:,}"
                self._examples.setdefault(kind, name)
                self._counts[kind] += int(found.sum())
        self._seen += len(images)

    def notes(self) -> list[str]:
        return [
            f"{count:,} of {self._seen:,} images came out {look}, such as "
            f"{self._examples[look, advice]}. {advice}"
            for (look, advice), count in self._counts.items()
        ]

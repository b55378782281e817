"""Brings images of more than 8 bits, and floats, to 8 bits."""

from collections.abc import Sequence

import numpy as np

from lct_tf.settings.data import USUAL_BIT_DEPTHS

UNIT_RANGE_END = 1.5  # Floats that stay under this run from 0 to 1.
UNDERSHOOT = 0.1  # How far below 0 a pixel may lie and still be black.


def bits_for(brightest: float, depths: Sequence[int] = USUAL_BIT_DEPTHS) -> int:
    return next((bits for bits in depths if brightest < 2**bits), depths[-1])


def depths_to_keep(used: set[int], allowed: Sequence[int]) -> list[int]:
    """Returns the depths for later images, given those that a dataset's images were read at.

    None is lower than any that was used, so a dark image is not taken for one of fewer bits.
    """
    depths = allowed if used <= set(allowed) else USUAL_BIT_DEPTHS  # Arrays ignore --bit_depth.
    return [bits for bits in depths if used and bits >= min(used)]


def to_8_bits(values: np.ndarray, bits: int) -> np.ndarray:
    whole = np.rint(values) if values.dtype.kind == "f" else values
    return (whole.astype(np.int32).clip(0, 2**bits - 1) >> (bits - 8)).astype(np.uint8)


class Depth:
    """Brings one deep image to 8 bits, from the first of `depths` that holds its values."""

    def __init__(self, *depths: int) -> None:
        self._depths = depths or USUAL_BIT_DEPTHS
        self.used: int | None = None

    def reduce(self, values: np.ndarray) -> np.ndarray:
        darkest, brightest = float(values.min()), float(values.max())
        if values.dtype == np.uint8:
            return values
        # White is 1. Resizing and rounding leave floats a little outside 0 to 1.
        if values.dtype.kind in "fb" and brightest < UNIT_RANGE_END and darkest > -UNDERSHOOT:
            return stretched(values, 0, 1)
        if darkest < 0 or brightest > 65535:  # No scale can be assumed.
            return stretched(values, darkest, brightest)
        self.used = bits_for(brightest, self._depths)
        return to_8_bits(values, self.used)


def stretched(values: np.ndarray, black: float, white: float) -> np.ndarray:
    return levels(shares(values, black, white))


def shares(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Maps `black` to 0 and `white` to 1, and clips what lies outside."""
    return ((values.astype(np.float32) - black) / (white - black or 1)).clip(0, 1)


def levels(brightness: np.ndarray) -> np.ndarray:
    """Rounds values from 0 to 1 to 8 bits."""
    return np.rint(255 * brightness).astype(np.uint8)

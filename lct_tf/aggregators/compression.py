"""Quantizes large tensors uniformly, and packs their bits for sending."""

import numpy as np

from lct_tf.trees import Arrays

SMALLEST_COMPRESSED = 1000  # In elements. Smaller tensors save little, and need precision.


def compress(arrays: Arrays, bits: int) -> Arrays:
    """Turns each large tensor into bytes: its lowest and highest value, and then its levels."""

    def packed(array: np.ndarray) -> np.ndarray:
        low, high = ends = np.array([array.min(), array.max()], "<f4")
        levels = np.rint((array.ravel() - low) / (high - low or 1) * (2**bits - 1)).astype(">u2")
        digits = np.unpackbits(levels.view(np.uint8)).reshape(-1, 16)[:, -bits:]
        return np.concatenate([ends.view(np.uint8), np.packbits(digits)])

    return {path: packed(each) if _is_compressed(each) else each for path, each in arrays.items()}


def decompress(arrays: Arrays, bits: int, like: Arrays) -> Arrays:
    """Undoes `compress` for tensors of the shapes in `like`."""

    def unpacked(sent: np.ndarray, shaped: np.ndarray) -> np.ndarray:
        low, high = sent[:8].view("<f4")
        digits = np.unpackbits(sent[8:], count=shaped.size * bits).reshape(*shaped.shape, bits)
        levels = digits @ 2 ** np.arange(bits, dtype=np.float32)[::-1]
        return low + levels * np.float32((high - low) / (2**bits - 1))

    return {
        path: unpacked(arrays[path], each) if _is_compressed(each) else arrays[path]
        for path, each in like.items()
    }


def _is_compressed(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and array.size >= SMALLEST_COMPRESSED

"""A short cut for small, plain PNG files, for which `Image.open` costs more than the decoding."""

import os
import struct
import zlib

from PIL import Image

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}  # 8 bits, not interlaced.
_HARMLESS = {b"IHDR", b"pHYs", b"tIME", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"bKGD"}
_MOST_BYTES = 2**16
_LONGEST_SIDE = 1024


def read_plain_png(path: str) -> Image.Image | None:
    """None for anything else, damaged files included: the general reader then has its say."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe must not make it wait.
        try:
            content = os.read(descriptor, _MOST_BYTES)
        finally:
            os.close(descriptor)
        if not content.startswith(_START) or content[24:29] not in _MODES:
            return None
        mode, size = _MODES[content[24:29]], struct.unpack_from(">II", content, 16)
        data = _image_data(content) if max(size) <= _LONGEST_SIDE and min(size) else None
        return Image.frombytes(mode, size, data, "zip", mode) if data else None
    except (OSError, ValueError, struct.error):
        return None


def _image_data(content: bytes) -> bytes | None:
    position, parts = 8, []
    while True:
        length, kind = struct.unpack_from(">I4s", content, position)
        end = position + 8 + length
        if struct.unpack_from(">I", content, end)[0] != zlib.crc32(content[position + 4 : end]):
            return None
        if kind == b"IDAT":
            parts.append(content[position + 8 : end])
        elif kind not in _HARMLESS:
            return b"".join(parts) if kind == b"IEND" else None
        position = end + 4

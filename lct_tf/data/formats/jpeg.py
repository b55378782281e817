"""Tells a JPEG file that lacks only its end marker from one that is cut short."""

import io
import re

from PIL import Image

END = b"\xff\xd9"
# Arbitrary image data, with each of the eight restart markers that a decoder may be waiting for.
# It begins with ones, since a decoder that runs out of data carries on with zeros.
_FILLER = b"".join(bytes(range(237, 37, -1)) + bytes([0xFF, 0xD0 + n]) for n in range(8)) * 2
_PROGRESSIVE_FRAME = b"\xff\xc2"
_SCAN_HEADER = re.compile(rb"\xff\xda\0.(\x01..|\x02.{4}|\x03.{6}|\x04.{8})(.)(.)(.)", re.DOTALL)


def with_end_marker(content: bytes) -> bytes | None:
    """Returns the mended file, or None if some of its image is missing too.

    A decoder makes up what is missing, so the image is whole only if more data changes nothing.
    """
    content = content.removesuffix(END[:1])
    try:
        ended, filled = (
            Image.open(io.BytesIO(content + ending), formats=["JPEG"])
            for ending in (END, _FILLER + END)
        )
        is_whole = ended.tobytes() == filled.tobytes()
    except OSError:
        return None
    if "progressive" in ended.info:
        is_whole &= _finished_coefficients(content) >= 64 * len(ended.getbands())
    return content + END if is_whole else None


def _finished_coefficients(content: bytes) -> int:
    """Counts a progressive file's complete coefficients, as it may be cut between two scans."""
    scans = _SCAN_HEADER.findall(content, content.rfind(_PROGRESSIVE_FRAME))
    return sum(
        components[0] * (ord(last) - ord(first) + 1)
        for components, first, last, bits in scans
        if ord(bits) & 0x0F == 0
    )

"""Provides a decoder plugin for pydicom that hands compressed frames to imagecodecs.

pydicom's own plugins for lossless and 12-bit JPEG are under the GPL, or lack some of them.
"""

import functools

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from lct_tf.data.formats import jpeg

_JPEG = [uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1]
_JPEG_2000 = [
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
]

# pydicom looks for this name and for `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys(
    [*_JPEG, *uid.JPEGLSTransferSyntaxes, *_JPEG_2000], ("imagecodecs",)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


@functools.cache
def register() -> None:
    """Adds this plugin after pydicom's own, which are tried first."""
    for syntax in DECODER_DEPENDENCIES:
        get_decoder(syntax).add_plugin("lct_tf", (__name__, "decode_frame"))


def decode_frame(content: bytes, runner: DecodeRunner) -> bytes:
    if runner.transfer_syntax in _JPEG:
        if jpeg.END not in content:  # libjpeg would make up the rest.
            raise ValueError("The frame is truncated.")
        # Naming one colour space twice leaves the conversion from YBR to pydicom.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        samples = imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
    elif runner.transfer_syntax in _JPEG_2000:
        samples = imagecodecs.jpeg2k_decode(content)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        samples = imagecodecs.jpegls_decode(content)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    runner.set_option("planar_configuration", 0)
    return samples.tobytes()

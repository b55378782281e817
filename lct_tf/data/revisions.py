"""The ways in which pixels differ from those that the first release read from the same data."""

import enum
from collections.abc import Mapping

from lct_tf.data.source import Revised


class Revision(enum.Enum):
    """Each value ends a sentence that begins "5 images were"."""

    PROFILE = "converted from an embedded colour profile to sRGB"
    WHITE_STROKES = "white on a transparent ground, which is shown as black"
    TRANSPARENT_COLOUR = "given white in place of the colour that the PNG file marks as transparent"
    WHITE_IS_ZERO = "inverted, since the TIFF file says that zero is white"
    TIFF_LAYOUT = "read from 16-bit TIFF colour that is stored in planes or premultiplied"
    UNSIGNED = "read as the unsigned 32-bit numbers that the TIFF file holds"
    ZERO_AND_ONE = "stored as the integers 0 and 1, which are read as black and white"
    FUNCTIONAL_GROUPS = "shown with the rescaling or window of DICOM's functional groups"
    RESCALE = "rescaled with a DICOM slope of 1 or intercept of 0 in place of a missing one"
    WINDOW = "shown through a DICOM window that is sigmoid, exact or very narrow"
    SHORT_LUT = "shown through a DICOM lookup table of 8-bit entries"
    PRESENTATION = "shown through a DICOM presentation LUT"
    PADDING = "shown with DICOM padding as black, and left out of the range of greys"
    FEW_BITS = "stretched from fewer than 8 bits of DICOM data"


def notes_on(counts: Mapping[Revision, int]) -> list[str]:
    return [
        Revised(f"{count:,} {'image was' if count == 1 else 'images were'} {revision.value}.")
        for revision in Revision
        if (count := counts.get(revision))
    ]

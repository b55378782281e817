"""Expected values come from the formulas of DICOM PS3.3, C.11."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.data.image_files import decoded, dicom_item, save_dicom
from tests.data.samples import IMAGES

VALUES = np.array([[0, 100, 101, 102, 200, 255]], np.uint16)
INVERSE = [255, 155, 154, 153, 55, 0]


def lut(entries, bits, packed=False):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), 0, bits])
    item.add_new("LUTData", "OW", np.array(entries, "u1" if packed else "<u2").tobytes())
    return [item]


def window(centre, width, function="LINEAR"):
    return {"WindowCenter": centre, "WindowWidth": width, "VOILUTFunction": function}


def groups(**sequences):
    return [dicom_item(**{name: [dicom_item(**tags)] for name, tags in sequences.items()})]


ENHANCED = {
    "SharedFunctionalGroupsSequence": groups(
        PixelValueTransformationSequence={"RescaleSlope": 2, "RescaleIntercept": -1000}
    ),
    "PerFrameFunctionalGroupsSequence": groups(FrameVOILUTSequence=window(-772, 256)),
}
FALLING = lut(range(4095, -1, -1), 12)
# The tags, what VALUES must look like, and whether the first release showed something else.
CASES = {
    "linear": (window(101, 4), [0, 85, 170, 255, 255, 255]),
    "threshold": (window(101, 1), [0, 0, 255, 255, 255, 255]),
    "exact": (window(100.5, 4, "LINEAR_EXACT"), [0, 96, 159, 223, 255, 255]),
    "narrow exact": (window(101.1, 0.5, "LINEAR_EXACT"), [0, 0, 76.5, 255, 255, 255]),
    "sigmoid": (window(101, 200, "SIGMOID"), 255 / (1 + np.exp((101.0 - VALUES[0]) / 50))),
    "inverse": ({"PresentationLUTShape": "INVERSE"}, INVERSE),
    "inverted once": ({"kind": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, INVERSE),
    "table": ({"PresentationLUTSequence": FALLING}, INVERSE),
    "table, once": ({"kind": "MONOCHROME1", "PresentationLUTSequence": FALLING}, INVERSE),
    "enhanced": (ENHANCED, [0, 100, 102, 104, 255, 255]),
    "empty slope": ({"RescaleSlope": "", "RescaleIntercept": ""}, VALUES[0]),
    "no slope": ({"RescaleIntercept": -100} | window(1, 4), [0, 85, 170, 255, 255, 255]),
    "padding": ({"PixelPaddingValue": 255}, [0, 100, 101, 102, 200, 0]),
    "black padding": ({"PixelPaddingValue": 0}, VALUES[0]),
    "padding range": (
        {"kind": "MONOCHROME1", "PixelPaddingValue": 100, "PixelPaddingRangeLimit": 0},
        [0, 0, 154, 153, 55, 0],
    ),
    "8-bit table": (
        {"RescaleSlope": 2, "RescaleIntercept": 0}
        | {"VOILUTSequence": lut(np.arange(512) // 2, 8)},
        VALUES[0],
    ),
    "packed table": ({"VOILUTSequence": lut(range(255, -1, -1), 8, packed=True)}, INVERSE),
}


@pytest.mark.parametrize("case", CASES)
def test_greys_follow_the_standard(tmp_path, case):
    tags, expected = CASES[case]
    save_dicom(tmp_path / "a.dcm", VALUES, bits=16, **tags)
    result = decoded(tmp_path / "a.dcm")
    np.testing.assert_allclose(result.pixels.ravel(), expected, atol=0.51)


def test_padding_is_left_out_of_the_range(tmp_path):
    values = np.array([[-32768, -100, 0, 155]], np.int16)
    save_dicom(tmp_path / "a.dcm", values, bits=16, PixelPaddingValue=-32768)
    assert decoded(tmp_path / "a.dcm").pixels.ravel().tolist() == [0, 0, 100, 255]


def test_one_bit_is_black_and_white(tmp_path):
    one_bit = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelData": b"\x0f\x01"}
    save_dicom(tmp_path / "a.dcm", np.zeros((2, 8), np.uint8), **one_bit)
    assert decoded(tmp_path / "a.dcm").pixels.ravel().tolist() == (
        [255] * 4 + [0] * 4 + [255] + [0] * 7
    )


@pytest.mark.parametrize("lost", [128, 132], ids=["preamble", "prefix too"])
def test_the_preamble_may_be_missing(tmp_path, lost):
    save_dicom(tmp_path / "a", IMAGES[0], "RGB")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[lost:])
    np.testing.assert_array_equal(decoded(tmp_path / "a").pixels, IMAGES[0])


ENCODERS = {
    uid.JPEGLosslessSV1: lambda values, bits: imagecodecs.jpeg8_encode(
        values, lossless=True, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda values, bits: imagecodecs.jpegls_encode(values),
    uid.JPEG2000Lossless: lambda values, bits: imagecodecs.jpeg2k_encode(
        values, codecformat="j2k", mct=False
    ),
}


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("kind", ["MONOCHROME2", "RGB"])
@pytest.mark.parametrize("bits", [8, 16])
def test_lossless_compression_gives_the_very_pixels(tmp_path, syntax, kind, bits):
    image = IMAGES[0] if kind == "RGB" else IMAGES[0, ..., 0].copy()
    values = image if bits == 8 else image.astype(np.uint16) * 257
    dataset = save_dicom(tmp_path / "a.dcm", values, kind, bits)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](values, bits))])
    dataset.save_as(tmp_path / "a.dcm", force_encoding=True, implicit_vr=False, little_endian=True)
    np.testing.assert_array_equal(decoded(tmp_path / "a.dcm").pixels, np.atleast_3d(image))

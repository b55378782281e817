import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.data.image_files import decoded, png_bytes, save_dicom
from tests.data.samples import IMAGES

COLOUR, GREY = IMAGES[0], IMAGES[0, ..., :1]


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tiff", "a.webp"])
@pytest.mark.parametrize("pixels", [COLOUR, GREY], ids=["colour", "grey"])
def test_lossless_formats_give_the_very_pixels(tmp_path, name, pixels):
    Image.fromarray(pixels.squeeze()).save(tmp_path / name, lossless=True)
    np.testing.assert_array_equal(decoded(tmp_path / name).pixels, pixels)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_is_grey_in_whatever_mode_it_was_saved(tmp_path, mode):
    Image.fromarray(GREY.squeeze()).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decoded(tmp_path / "a.png").pixels, GREY)


@pytest.mark.parametrize("factor", [1, 16, 4095 / 255, 257])
@pytest.mark.parametrize("pixels", [COLOUR, GREY], ids=["colour", "grey"])
def test_16_bit_files_keep_their_brightness(tmp_path, factor, pixels):
    deep = np.rint(pixels * float(factor)).astype(">u2")
    colour_type = 2 if pixels is COLOUR else 0
    (tmp_path / "a.png").write_bytes(png_bytes(5, 6, 16, colour_type, map(bytes, deep)))
    np.testing.assert_array_equal(decoded(tmp_path / "a.png").pixels, pixels)


@pytest.mark.parametrize("values", [(GREY / 255).astype(np.float32), GREY.astype(np.uint16) * 16])
def test_deep_tiff_files(tmp_path, values):
    Image.fromarray(values.squeeze()).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif").pixels, GREY)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
def test_exif_orientation_6_is_turned_upright(tmp_path, name):
    upright = np.zeros((32, 16, 1), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright[..., 0])).save(tmp_path / name, exif=exif, lossless=True)
    np.testing.assert_allclose(decoded(tmp_path / name).pixels.astype(int), upright, atol=2)


def test_transparency_shows_white_and_a_large_image_loses_its_sides(tmp_path):
    wide = np.zeros((100, 150, 4), np.uint8)
    wide[:, :15] = wide[:, 135:] = (255, 0, 0, 255)
    Image.fromarray(wide).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decoded(tmp_path / "a.png").pixels, np.full((32, 32, 1), 255))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (GREY, {}),
        (255 - GREY, {"kind": "MONOCHROME1"}),
        (GREY.astype(np.uint16) * 4, {"bits": 10}),
        (
            GREY.astype(np.int16) + 924,
            {"bits": 16, "RescaleSlope": 1, "RescaleIntercept": -1024}
            | {"WindowCenter": [28, 500], "WindowWidth": [256, 10]},
        ),
        (COLOUR, {"kind": "RGB"}),
    ],
)
def test_dicom_shows_what_a_viewer_would(tmp_path, values, options):
    save_dicom(tmp_path / "IM0001", values.squeeze(), PatientID="P 7", **options)
    pixels, patient, *_ = decoded(tmp_path / "IM0001")
    np.testing.assert_array_equal(pixels, COLOUR if values is COLOUR else GREY)
    assert patient == "P 7"


def test_stacks_of_images_are_named_not_cut_to_the_first(tmp_path):
    save_dicom(tmp_path / "a.dcm", IMAGES[..., 0])
    pages = [Image.fromarray(image) for image in IMAGES[:2]]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    assert decoded(tmp_path / "a.dcm").problem == "it holds several frames"
    assert decoded(tmp_path / "a.tif").problem == "it holds several pages"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "DICOM"])
@given(st.floats(0, 0.8))
def test_a_file_that_is_cut_short_is_reported(tmp_path_factory, kind, share):
    whole = io.BytesIO()
    if kind == "DICOM":
        save_dicom(whole, COLOUR, "RGB")
    else:
        Image.fromarray(COLOUR).save(whole, kind)
    path = tmp_path_factory.mktemp("cut") / "a.png"
    path.write_bytes(whole.getvalue()[: int(share * len(whole.getvalue()))])
    assert decoded(path).problem

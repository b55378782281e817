import io
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.data.image_files import HEIC, decoded, icc_profile, png_bytes
from tests.data.samples import IMAGES, load_arrays

COLOUR, GREY = IMAGES[0], IMAGES[0, ..., :1]
DEEP = GREY.astype(np.uint16) * 257


def read(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    return decoded(tmp_path / "a")


def saved(image, kind, **options):
    content = io.BytesIO()
    Image.fromarray(image.squeeze()).save(content, kind, **options)
    return content.getvalue()


def in_srgb(linear):
    """IEC 61966-2-1's encoding of linear light."""
    light = linear / 255
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def test_heic_is_turned_upright_once(tmp_path):
    image = read(tmp_path, HEIC).pixels
    assert image.shape == (16, 8, 3)
    np.testing.assert_allclose(image[[2, 13], 4], [[200, 40, 40], [40, 40, 200]], atol=6)


@pytest.mark.parametrize("kind", ["AVIF", "JPEG2000"])
def test_newer_formats(tmp_path, kind):
    content = saved(COLOUR, kind, quality=100, subsampling="4:4:4")
    np.testing.assert_allclose(read(tmp_path, content).pixels.astype(int), COLOUR, atol=3)


def test_12_bit_colour_in_a_16_bit_jpeg_2000_file(tmp_path):
    content = imagecodecs.jpeg2k_encode(COLOUR.astype(np.uint16) * 16)
    np.testing.assert_array_equal(read(tmp_path, content).pixels, COLOUR)


def test_16_bit_grey_with_alpha(tmp_path):
    samples = np.array([[100 * 257, 65535], [0, 0], [0, 0x8080]], ">u2")
    content = png_bytes(3, 1, 16, 4, [samples.tobytes()])
    assert read(tmp_path, content).pixels.ravel().tolist() == [100, 255, 127]


@pytest.mark.parametrize(("bits", "row"), [(4, b"\x05"), (16, b"\0\0\x55\x55")])
def test_a_transparent_grey_shows_white_at_any_depth(tmp_path, bits, row):
    key = b"\0\x05" if bits == 4 else b"\x55\x55"
    result = read(tmp_path, png_bytes(2, 1, bits, 0, [row], tRNS=key))
    assert result.pixels.ravel().tolist() == [0, 255]


def test_megabytes_of_metadata_are_no_damage(tmp_path):
    history = b"XML\0\0" + zlib.compress(bytes(3_000_000))
    content = png_bytes(1, 1, 8, 4, [b"\x07\xff"], zTXt=history)
    assert read(tmp_path, content).pixels.item() == 7


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_image(tmp_path, options):
    whole = saved(np.tile(COLOUR, (4, 4, 1)), "JPEG", **options)
    for lost in 1, 2:
        np.testing.assert_array_equal(
            read(tmp_path, whole[:-lost]).pixels, read(tmp_path, whole).pixels
        )
    start = whole.index(b"\xff\xda") + 14
    markers = [place for place in range(start, len(whole) - 6) if whole[place] == 0xFF]
    for end in *markers, *range(start, len(whole) - 6, 23):
        assert read(tmp_path, whole[:end]).problem == "it is cut short"


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("values", [255 - GREY, 65535 - DEEP, 1 - GREY / np.float32(255)])
def test_white_is_zero_at_every_depth(tmp_path, order, values):
    tifffile.imwrite(tmp_path / "a", values[..., 0], photometric="miniswhite", byteorder=order)
    np.testing.assert_array_equal(decoded(tmp_path / "a").pixels, GREY)


TIFFS = {
    "planes": (COLOUR.transpose(2, 0, 1).astype("u2") * 16, {"planarconfig": "separate"}, COLOUR),
    "float colour": (COLOUR / np.float32(255), {}, COLOUR),
    "doubles": (GREY[..., 0] / 255, {}, GREY),
    "uint32": (np.array([[0, 2**30, 2**32 - 1]], np.uint32), {}, [[[0], [64], [255]]]),
    "alpha": (np.dstack([DEEP, DEEP | 65535]), {"extrasamples": ["unassalpha"]}, GREY),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_scientific_tiff_files(tmp_path, kind):
    values, options, expected = TIFFS[kind]
    photometric = "rgb" if expected is COLOUR else "minisblack"
    tifffile.imwrite(tmp_path / "a", values, photometric=photometric, **options)
    np.testing.assert_array_equal(decoded(tmp_path / "a").pixels, expected)


def test_a_valid_file_that_is_not_read_is_not_called_damaged(tmp_path):
    bands = np.zeros((6, 5, 13), np.uint16)
    tifffile.imwrite(tmp_path / "b", bands, photometric="minisblack", planarconfig="contig")
    assert decoded(tmp_path / "b").problem == "it has 13 bands; save one, or three as RGB"
    assert read(tmp_path, saved(COLOUR, "TGA")).problem.endswith("save it as PNG")


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "AVIF"])
def test_a_colour_profile_is_applied(tmp_path, kind):
    flat = np.full((8, 8, 3), (60, 120, 200), np.uint8)
    content = saved(flat, kind, icc_profile=icc_profile("RGB "), lossless=True, quality=100)
    np.testing.assert_allclose(read(tmp_path, content).pixels, in_srgb(flat), atol=2)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_goes_through_its_profile(tmp_path, kind):
    cyan = Image.new("CMYK", (8, 8), (255, 0, 0, 0))
    cyan.save(tmp_path / "a", kind, icc_profile=icc_profile("CMYK"))
    np.testing.assert_allclose(decoded(tmp_path / "a").pixels, in_srgb(0.1842 * 255), atol=2)


@pytest.mark.parametrize(("space", "channels"), [("GRAY", 1), ("RGB ", 3)])
def test_grey_stays_grey_under_a_profile(tmp_path, space, channels):
    bright = GREY | 32
    content = saved(bright.repeat(channels, 2), "PNG", icc_profile=icc_profile(space))
    image = read(tmp_path, content).pixels
    assert image.shape == GREY.shape
    np.testing.assert_allclose(image, in_srgb(bright), atol=1.5)


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"?", icc_profile("GRAY")],
    ids=["sRGB", "broken", "of another mode"],
)
def test_other_profiles_change_nothing(tmp_path, profile):
    result = read(tmp_path, saved(COLOUR, "PNG", icc_profile=profile))
    np.testing.assert_array_equal(result.pixels, COLOUR)


def test_white_strokes_on_a_transparent_ground_are_shown_on_black(tmp_path):
    ink = IMAGES[..., :1] * (IMAGES[..., :1] > 99)
    strokes = np.concatenate([np.full_like(IMAGES, 255), ink], axis=3)
    np.testing.assert_array_equal(read(tmp_path, saved(strokes[0], "PNG")).pixels, ink[0])
    dataset = load_arrays(tmp_path, images=strokes, labels=np.arange(12) % 2)
    np.testing.assert_array_equal(dataset.image_file.map()[..., :1], ink)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_arrays_of_zeros_and_ones_are_black_and_white(tmp_path, dtype):
    dataset = load_arrays(tmp_path, images=(IMAGES % 2).astype(dtype), labels=np.arange(12) % 2)
    np.testing.assert_array_equal(dataset.image_file.map(), IMAGES % 2 * 255)

import numpy as np

from lct_tf.data.blanks import blank_notes


def test_black_and_blank_images_are_counted_and_the_first_is_named():
    images = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 1), np.uint8)
    images[1] >>= 4
    images[3] = 255
    black, blank = blank_notes(images[[0, 1, 2, 3, 1]], iter("abcde"))
    assert black.startswith("2 of 5 images came out black or nearly so, such as 'b'.")
    assert blank.startswith("1 of 5 images came out blank, in plain white or grey, such as 'd'.")


def test_thin_strokes_and_dark_scans_raise_no_alarm():
    images = np.zeros((3, 28, 28, 1), np.uint8)
    images[0, 14, 14] = 255
    images[1] = 255 - images[0]
    images[2, :, :, 0] = np.arange(28)
    assert blank_notes(images, iter([])) == []

"""Names of classes and sites that are nearly the same."""

import numpy as np
import pytest

from tests.data.samples import load_arrays, names_of

FULL_WIDTH_NORTH = "".join(chr(ord(letter) + 0xFEE0) for letter in "north")


def dataset_of(folder, labels, **columns):
    images = np.arange(len(labels) * 4, dtype=np.uint8).reshape(-1, 2, 2, 1)
    return load_arrays(folder, images=images, labels=np.array(labels), **columns)


@pytest.mark.parametrize("slip", ["north.", "North ,", FULL_WIDTH_NORTH])
def test_a_stray_full_stop_or_full_width_is_merged_with_a_notice(tmp_path, slip):
    names = ["north", slip, "south", slip]
    dataset = dataset_of(tmp_path, names, client_ids=np.array(names))
    for column, noun in ("labels", "class"), ("clients", "site"):
        assert names_of(dataset, column) == ["north", "north", "south", "north"]
        assert f"{slip!r} counted as the {noun} 'north'." in dataset.notes


@pytest.mark.parametrize("other", ["no_tumor", "notumor", "no tumors", "no tumór", "no tumour"])
def test_likely_slips_are_kept_apart_with_a_notice(tmp_path, other):
    dataset = dataset_of(tmp_path, ["no tumor"] * 4 + [other])
    assert len(dataset.class_names) == 2
    assert f"'no tumor' (4 images) and {other!r} (1) look alike" in dataset.notes[0]


@pytest.mark.parametrize("other", [".north", "north-", "(north)", "[north]"])
def test_stray_punctuation_gets_a_notice(tmp_path, other):
    assert "look alike" in dataset_of(tmp_path, ["north", other]).notes[0]


@pytest.mark.parametrize(
    "names", ["A+ A-", "A A-", "1.5 15", "C C++", "C C#", "-1 1", "type_a type_b", "north south"]
)
def test_names_that_differ_stay_apart_without_a_word(tmp_path, names):
    common, rare = names.split()
    dataset = dataset_of(tmp_path, [common] * 4 + [rare])
    assert (names_of(dataset, "labels")[-2:], dataset.notes) == ([common, rare], [])

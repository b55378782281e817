"""The monthly update: a run that starts from another, or learns from it, after images came."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageCms

import lct_tf
from lct_tf.api.training import trained_run
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import FEDERATE_OPTIONS
from tests.data.samples import load


def train(**options):
    """As `federate`, without the export."""
    with trained_run(accept(options, FEDERATE_OPTIONS)) as run:
        return run.folder.kept_checkpoint()


def numbers(run, split):
    """Which pictures the run had in a split, while its data is as it was."""
    folder = RunFolder(run)
    images = load(folder.config().settings.data.dataset).image_file.map()
    return set(images[getattr(folder.partition(), split), 0, 0, 0].tolist())


def as_of_first_release(run):
    """Takes away all that the first release did not store about the data."""
    (run / "splits.npz").unlink()
    stored = json.loads((run / "config.json").read_text())
    del stored["reader_version"], stored["notes"], stored["settings"]["group_duplicates"]
    stored.pop("checksum", None)
    (run / "config.json").write_text(json.dumps(stored))


def test_images_keep_their_split_down_a_line_of_runs(quick, add_photos, tmp_path):
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))
    add_photos(range(50))
    train(**quick, out=first)
    tested = numbers(first, "test")
    for number in range(20):
        next((tmp_path / "photos").glob(f"*/*-{number}.png")).unlink()
    add_photos(range(50, 70))
    train(**quick, algorithm="distill", teacher=first, image_size=6, seed=1, out=second)
    assert numbers(second, "test") & set(range(50)) == tested - set(range(20))
    assert len(numbers(second, "test") - tested) == 4
    tested |= numbers(second, "test")

    shutil.rmtree(first)
    add_photos(range(80))
    train(**quick, start=second, seed=2, out=third)
    assert numbers(third, "test") & set(range(70)) >= tested - set(range(20))
    assert not numbers(third, "test") & set(range(70)) - tested

    shutil.rmtree(second)
    assert train(**quick | {"rounds": 3}, start=second, seed=2, out=third).round == 3


def test_the_images_of_a_run_of_the_first_release_are_found_again(
    quick, add_photos, tmp_path, monkeypatch, caplog
):
    add_photos(range(50))
    train(**quick, out=tmp_path / "old")
    tested = numbers(tmp_path / "old", "test")
    as_of_first_release(tmp_path / "old")
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "empty cache"))
    add_photos(range(50, 60))

    train(**quick, start=tmp_path / "old", out=tmp_path / "new")
    assert numbers(tmp_path / "new", "test") & set(range(50)) == tested

    os.remove(tmp_path / "photos/red/0-0.png")
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "another cache"))
    train(**quick, start=tmp_path / "old", out=tmp_path / "unsure")
    assert "It is not known which images the --start run was trained on" in caplog.text
    assert "It is not known which images" in lct_tf.report_run(tmp_path / "unsure").read_text()


def test_a_comparison_refuses_settings_that_would_have_other_test_images(
    quick, add_photos, tmp_path
):
    add_photos(range(50))
    train(**quick, out=tmp_path / "first")
    settings = {"new": {}, "onward": {"start": str(tmp_path / "first")}}
    with pytest.raises(lct_tf.InputError, match=r"With seed 1, .* different test images"):
        lct_tf.compare(settings, **quick, out=tmp_path / "both")


def test_a_run_of_the_first_release_opens_although_its_files_are_now_read_differently(
    quick, add_photos, tmp_path, caplog
):
    run, photo = tmp_path / "old", tmp_path / "photos/red/0-0.png"
    add_photos(range(40))
    unread = tmp_path / "photos/blue/=new format.png"
    unread.write_bytes(b"unknown")
    train(**quick, out=run)
    scores = lct_tf.evaluate_run(run)
    as_of_first_release(run)

    # That release gave the same rows and pixels for these files as for those above.
    Image.fromarray(np.full((8, 8, 3), 77, np.uint8)).save(unread)
    assert lct_tf.evaluate_run(run) == scores
    assert "earlier lct-tf" not in caplog.text
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    add_photos([0], icc_profile=swapped)

    assert train(**quick | {"rounds": 3}, out=run).round == 3
    assert "begun by an earlier lct-tf" in caplog.text
    assert "colour profile" in caplog.text

    photo.rename(tmp_path / "photos/blue/moved.png")
    with pytest.raises(lct_tf.InputError, match=r"earlier lct-tf.*not the run's"):
        lct_tf.export_run(run)

"""The monthly update: a run that starts from another, or learns from it, after images came."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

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
    (run / "local" / "table.npz").unlink()
    stored = json.loads((run / "config.json").read_text())
    del stored["notes"], stored["settings"]["group_duplicates"]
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


def test_a_run_of_the_first_release_hands_on_its_splits_or_says_that_it_cannot(
    quick, add_photos, tmp_path, caplog
):
    add_photos(range(50))
    train(**quick, out=tmp_path / "old")
    tested = numbers(tmp_path / "old", "test")
    as_of_first_release(tmp_path / "old")
    shutil.copytree(tmp_path / "photos", tmp_path / "january")
    add_photos(range(50, 60))

    train(**quick, start=tmp_path / "old", out=tmp_path / "unsure")
    assert "It is not known which images the --start run was trained on" in caplog.text
    assert "It is not known which images" in lct_tf.report_run(tmp_path / "unsure").read_text()

    train(**quick | {"dataset": tmp_path / "january"}, out=tmp_path / "old")
    train(**quick, start=tmp_path / "old", out=tmp_path / "new")
    assert numbers(tmp_path / "new", "test") & set(range(50)) == tested


def test_a_new_class_keeps_the_old_ones_rows_and_is_compared_on_those(quick, add_photos, tmp_path):
    add_photos(range(60))
    first = lct_tf.federate(**quick, out=tmp_path / "first")
    for number in range(100, 130):
        image = np.random.RandomState(number).randint(60, 120, (8, 8, 3), np.uint8)
        (path := tmp_path / "photos" / "green" / f"{number}.png").parent.mkdir(exist_ok=True)
        Image.fromarray(image + np.uint8([0, 100, 0])).save(path)
    second = lct_tf.federate(**quick | {"rounds": 9}, start=first.folder, out=tmp_path / "second")

    kernel = lct_tf.load_model(first.folder).get_weights()[0]  # Of blue and red.
    begun = RunFolder(second.folder).start_weights()["trainable/head.kernel"]
    np.testing.assert_array_equal(begun, np.insert(kernel, 1, 0, axis=1))
    for one, other in (second, first), (first, second):
        scores = lct_tf.evaluate_run(one.folder, new_data=quick["dataset"], against=other.folder)
        assert "compared on the classes that they share: 'blue', 'red'" in scores["warnings"][-1]
        recalls = [row["recall"] for row in scores["by_class"] if row["class"] != "green"]
        assert scores["difference"]["balanced_accuracy"]["first"] == pytest.approx(np.mean(recalls))


def test_a_comparison_refuses_settings_that_would_have_other_test_images(
    quick, add_photos, tmp_path
):
    add_photos(range(50))
    train(**quick, out=tmp_path / "first")
    settings = {"new": {}, "onward": {"start": str(tmp_path / "first")}}
    with pytest.raises(lct_tf.InputError, match=r"With seed 1, .* different test images"):
        lct_tf.compare(settings, **quick, out=tmp_path / "both")


def test_a_run_of_the_first_release_opens_if_its_rows_are_found_and_else_says_why(
    quick, add_photos, tmp_path
):
    run, unread = tmp_path / "old", tmp_path / "photos/blue/=new format.png"
    add_photos(range(40))
    unread.write_bytes(b"unknown")
    train(**quick, out=run)
    scores = lct_tf.evaluate_run(run)
    as_of_first_release(run)
    shutil.copytree(run, tmp_path / "lost")

    # That release could not read the one, and knew no lists of splits.
    Image.fromarray(np.full((8, 8, 3), 77, np.uint8)).save(unread)
    names = [f"{each.parent.name}/{each.name}\n" for each in tmp_path.glob("photos/*/*.png")]
    (tmp_path / "photos/train.txt").write_text("".join(names[:30]))
    (tmp_path / "photos/test.txt").write_text("".join(names[30:]))
    assert lct_tf.evaluate_run(run) == scores
    assert train(**quick | {"rounds": 3}, out=run).round == 3
    assert train(**quick | {"rounds": 4}, out=run).round == 4

    (tmp_path / "photos/red/0-0.png").unlink()
    with pytest.raises(lct_tf.InputError, match=r"read it differently.*--start="):
        train(**quick, out=tmp_path / "lost")
    assert lct_tf.report_run(tmp_path / "lost").exists()


@pytest.mark.parametrize("change", ["grown", "asking", "renamed", "zipped"])
def test_a_run_finds_its_images_by_its_own_table(change, quick, add_photos, tmp_path, caplog):
    run, photos, moved = tmp_path / "run", tmp_path / "photos", {}
    add_photos(range(40))
    train(**quick, out=run)
    scores = lct_tf.evaluate_run(run)
    add_photos(range(40, 50))
    if change == "renamed":
        (photos / "red/0-0.png").rename(photos / "blue/moved.png")
    elif change != "grown":
        rows = (f"{each.name},{'ab'[n % 2]}\n" for n, each in enumerate(photos.glob("*/*.png")))
        (photos / "labels.csv").write_text("file,label\n" + "".join(rows))
        with pytest.raises(lct_tf.InputError, match="may give the classes"):
            load(photos)
    if change == "zipped":
        moved = {"dataset": shutil.make_archive(tmp_path / "moved", "zip", photos)}
    assert lct_tf.evaluate_run(run, **moved) == scores
    assert "keeps the table that it began with" in caplog.text

    with pytest.raises(lct_tf.InputError, match=r"have changed.*--start="):
        train(**quick | moved, out=run)


def test_an_unfinished_run_goes_on_while_images_come_but_not_once_they_are_edited(
    quick, add_photos, tmp_path
):
    def interrupt(record):
        raise KeyboardInterrupt

    add_photos(range(40))
    whole = train(**quick, out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        lct_tf.federate(**quick, out=tmp_path / "run", on_round=interrupt)
    add_photos(range(40, 50))

    (photo := tmp_path / "photos/red/0-0.png").rename(moved := tmp_path / "photos/blue/0-0.png")
    with pytest.raises(lct_tf.InputError, match="10 new images and 1 images with another class"):
        train(**quick, out=tmp_path / "run")
    moved.unlink()
    with pytest.raises(lct_tf.InputError, match=f"1 of its 40 images are gone.*{photo.name}"):
        train(**quick, out=tmp_path / "run")
    add_photos([0])
    np.testing.assert_equal(train(**quick, out=tmp_path / "run").state, whole.state)

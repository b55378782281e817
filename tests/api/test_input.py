"""An exported file says how its input is prepared, and the commands that run it follow that."""

import contextlib
import csv
import dataclasses
import json
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf import InputError
from lct_tf.api.model_file import read_model_file
from lct_tf.configuration import lineage
from lct_tf.configuration.resolving import configure
from lct_tf.data.loading import load_dataset, with_stored_dataset
from lct_tf.data.source import Split
from lct_tf.export.interpreter import Answers
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings
from tests import clinic

BITS = 10


def write_strips(folder, count, seed=0, width=64):
    """Writes 10-bit strips whose class is the end that is bright. Some have one hot pixel."""
    random = np.random.RandomState(seed)
    for number in range(count):
        values, name = random.randint(200, size=(16, width)), ("left", "right")[number % 2]
        values[:, slice(0, 14) if name == "left" else slice(-14, None)] += 700
        values[0, 0] = 60000 if number % 4 < 2 else 0
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.astype(np.uint16)).save(folder / name / f"{seed}-{number}.png")
    return folder


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    """Gives the options of a finished run on strips."""
    folder = tmp_path_factory.mktemp("strips")
    options = {"dataset": write_strips(folder / "data", 80), "image_size": 8, "bit_depth": BITS}
    options |= {"model": clinic.write_model(folder), "out": folder / "run"}
    lct_tf.train(**options, epochs=15, batch_size=16, engine="direct", workers=1)
    return options


@pytest.fixture
def shipped(strips, tmp_path):
    return shutil.copy(strips["out"] / "model_int8.tflite", tmp_path / "shipped.tflite")


def test_the_file_alone_is_right_about_wide_and_deep_images(shipped, tmp_path):
    assert json.loads(zipfile.ZipFile(shipped).read("input.json"))["bit_depths"] == [BITS]
    new = write_strips(tmp_path / "new", 20, seed=1)
    said = lct_tf.predict(shipped, new)
    assert [each["label"] for each in said] == ["left"] * 10 + ["right"] * 10
    assert said == lct_tf.predict(shipped, new, bit_depth=BITS)
    assert said != lct_tf.predict(shipped, new, bit_depth=16)
    assert lct_tf.evaluate_run(None, model_file=shipped, new_data=new)["accuracy"] == 1


def test_golden_answers_have_cropped_pictures_and_whole_ones(strips):
    kinds = []
    for case in json.loads((strips["out"] / "model_int8.golden.json").read_text())["cases"]:
        size = case["width"], case["height"]
        picture = Image.frombytes("RGB", size, bytes.fromhex(case["picture"]))
        whole = np.sort(picture.resize((8, 8), Image.Resampling.BILINEAR), axis=None).astype(int)
        given = np.sort(np.frombuffer(bytes.fromhex(case["input"]), np.uint8))
        kinds.append((max(size) / min(size) > 1.55, np.abs(whole - given).max() <= 1))
    assert kinds.count((True, True)) >= 3
    assert (False, False) in kinds
    assert (True, False) not in kinds


@pytest.mark.parametrize(
    ("size", "is_whole"), [((100, 150), False), ((100, 200), True), ((400, 100), True)]
)
def test_only_images_that_are_far_from_square_keep_their_ends(tmp_path, size, is_whole):
    values = np.zeros(size, np.uint8)
    values[:12, :12] = 255
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.fromarray(values).save(tmp_path / name / "0.png")
    assert load_dataset(DataSettings(tmp_path)).image_file.map().any() == is_whole


def test_a_dark_image_is_read_at_the_depth_that_training_found(tmp_path):
    for name, brightest in ("a", 3000), ("b", 4000):
        (tmp_path / name).mkdir()
        Image.fromarray(np.full((8, 8), brightest, np.uint16)).save(tmp_path / name / "0.png")
    assert list(load_dataset(DataSettings(tmp_path)).bit_depths) == [12, 16]


def test_a_run_of_the_last_release_keeps_its_crop_and_hands_on_its_splits(strips, tmp_path):
    options = {name: str(strips[name]) for name in ("dataset", "model")}
    options |= {"image_size": 8, "bit_depth": BITS}
    config, dataset = configure(options | {"max_crop": 1})
    old = RunFolder(shutil.copytree(strips["out"], tmp_path / "old"))
    stored = dataclasses.replace(config, given=tuple(options)).to_json()
    del stored["settings"]["max_crop"], stored["bit_depths"]
    old.table_file.unlink()
    old.config_file.write_text(json.dumps(stored))
    splits = old.partition().by_row(80)
    order = dataset.digests.argsort()
    np.savez(old.splits_file, digests=dataset.digests[order], splits=splits[order], sizes=[[8, 8]])
    assert configure(options, old)[1].fingerprint == dataset.fingerprint

    update, again = configure({"dataset": options["dataset"], "start": str(old.path), "seed": 5})

    assert again.fingerprint == RunFolder(strips["out"]).config().data_fingerprint
    known = lineage.inherited(update.settings, again).history.of_images(again)
    assert known.tolist() == splits.tolist()
    assert Split.TRAIN in known


def test_wide_images_that_are_given_as_an_object_can_still_be_had_cropped():
    import tensorflow as tf

    images = np.zeros((2, 40, 100), np.uint8)
    images[..., :10] = 255
    stored = with_stored_dataset({"dataset": tf.data.Dataset.from_tensors((images, [0, 1]))})
    assert load_dataset(DataSettings(**stored)).image_file.map().any()
    assert not load_dataset(DataSettings(**stored, max_crop=1)).image_file.map().any()


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"\r\n", b',"checked"\r\n'),
        lambda text: text + b'"mine.png","left"\r\n',
        lambda text: text.replace(b',"left",', b',"right",', 1),
    ],
)
def test_a_table_is_replaced_only_until_somebody_edits_it(strips, shipped, tmp_path, edit):
    table = tmp_path / "answers.csv"
    for images in strips["dataset"] / "right", strips["dataset"] / "left":
        lct_tf.predict(shipped, images, csv=table)
    table.write_bytes(edited := edit(table.read_bytes()))
    with pytest.raises(InputError, match="was edited"):
        lct_tf.predict(shipped, strips["dataset"], csv=table)
    assert table.read_bytes() == edited


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_memory_does_not_grow_with_images_times_classes(shipped, tmp_path, monkeypatch, flags):
    from lct_experiments.predict import COMMAND

    opened, classes, images = read_model_file(shipped), 1000, 400
    answers = Answers(np.full((1, classes), 0.5), np.zeros(1, int), np.zeros((1, 2), bool))
    opened.model.answers = lambda _: answers
    many = opened._replace(class_names=[f"class {n}" for n in range(classes)])
    monkeypatch.setattr("lct_tf.api.prediction.read_model_file", lambda _: many)
    monkeypatch.setattr("lct_experiments.command._show_notices", lambda: None)
    Image.new("L", (8, 8)).save(image := tmp_path / "0.png")
    table = tmp_path / "all.csv"
    with (tmp_path / "said").open("w") as said, contextlib.redirect_stdout(said):
        tracemalloc.start()
        COMMAND._main([f"--model_file={shipped}", f"--csv={table}", *flags, *[str(image)] * images])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20 * images * classes  # A Python float alone takes 24 bytes.
    assert len(list(csv.reader(table.read_text().splitlines()))) == images + 1
    assert not flags or len(json.loads((tmp_path / "said").read_text())) == images


@pytest.mark.parametrize("is_compared", [False, True])
def test_copies_of_a_new_image_count_once(strips, shipped, tmp_path, is_compared):
    new = write_strips(tmp_path / "new", 10, seed=2)
    for number in range(20):
        shutil.copy(new / "left" / "2-0.png", new / "left" / f"copy {number}.png")
    shutil.copy(new / "left" / "2-2.png", new / "right" / "disputed.png")
    against = {"against": strips["out"]} if is_compared else {}

    scores = lct_tf.evaluate_run(None, model_file=shipped, new_data=new, **against)

    assert (scores["examples"], scores["accuracy"]) == (11, pytest.approx(10 / 11))
    said = " ".join(scores["warnings"])
    assert "20 of 31 images are copies" in said
    assert "Copies of 1 of the images differ" in said
    assert ".png" not in said

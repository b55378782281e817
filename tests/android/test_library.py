"""The plain Kotlin part of android/, compiled, on the real interpreter and against Pillow."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import lct_tf
from lct_tf.data import pixels
from lct_tf.data.decoding import read_picture
from lct_tf.data.depth import Depth
from lct_tf.data.transparency import on_white
from lct_tf.export.labels import Preparation, with_labels
from tests.android import jvm
from tests.clinic import telling_pictures
from tests.data.deep_pngs import deep_pngs
from tests.data.samples import load

pytestmark = jvm.needs_kotlin


def lines(job, *arguments, pictures=()):
    return [result.decode() for result in jvm.run(job, *arguments, pictures=pictures)]


def test_rotation_crop_and_resize_match_training_to_the_bit():
    random, pictures, expected = np.random.RandomState(0), [], []
    for number in range(160):
        height, width = random.randint(1, 700 if number % 20 == 0 else 70, 2)
        image = Image.fromarray(random.randint(256, size=(height, width, 4), dtype=np.uint8))
        image = image if number % 3 == 0 else image.convert("RGB")
        size = (32, 32) if number % 5 else tuple(random.randint(1, 40, 2).tolist())
        image.getexif()[0x0112] = orientation = number % 9
        pictures.append((image, orientation, *size[::-1], percent := (35, 100, 35, 0)[number % 4]))
        upright = on_white(ImageOps.exif_transpose(image))
        expected.append(pixels.fit_image(upright, size, percent / 100).tobytes())
    assert jvm.run("fit", pictures=pictures) == expected


@pytest.mark.parametrize("depths", [(8, 12, 16), (10,)])
def test_16_bit_files_are_read_as_the_model_says(tmp_path, depths):
    preparation, files = Preparation(0.35, depths), deep_pngs()
    (model := tmp_path / "model").write_bytes(with_labels(b"", ["a"], None, preparation))
    for number, content in enumerate(files):
        (tmp_path / str(number)).write_bytes(content)
    shown = (read_picture(content, Depth(*depths)).image for content in files)
    expected = [pixels.to_rgb(pixels.fit_image(each, (8, 8), 0.35)).tobytes() for each in shown]
    assert jvm.run("deep", model, *(tmp_path / str(n) for n in range(len(files)))) == expected


def test_white_strokes_on_a_transparent_ground_are_shown_on_black():
    alpha = np.uint8([[0, 255], [128, 0]])
    image = Image.fromarray(np.dstack([np.full((2, 2, 3), 255, np.uint8), alpha]))
    assert jvm.run("fit", pictures=[(image, 1, 2, 2, 100)]) == [np.dstack([alpha] * 3).tobytes()]


@pytest.mark.parametrize("form", ["int8", "integer", "trainable"])
def test_the_golden_answers_match_and_wrong_ones_do_not(exported_run, tmp_path, form):
    model, golden = (exported_run / f"model_{form}.{end}" for end in ("tflite", "golden.json"))
    assert lines("golden", model, golden) == []

    wrong = json.loads(golden.read_text())
    wrong["cases"][1]["orientation"] = 5
    wrong["cases"][2]["probabilities"][0] += 2 * wrong["cases"][2]["tolerance"]
    (tmp_path / "wrong.json").write_text(json.dumps(wrong, indent=1))
    first, second = lines("golden", model, tmp_path / "wrong.json")
    assert first == "Case 1 has other pixels."
    assert second.startswith("Case 2 is off by")


def large_digits(count):
    digits = load("digits")
    images = [pixels.as_image(image).resize((50, 44)) for image in digits.image_file.map()[:count]]
    return images, digits.labels[:count]


def test_labels_are_those_of_predict(finished_run, tmp_path):
    model = shutil.copy(finished_run / "model_int8.tflite", tmp_path)
    bare = Path(model).read_bytes().rpartition(b"PK\3\4")[0]
    Path(model).write_bytes(with_labels(bare, [f"猫 {number}" for number in range(10)]))
    images, _ = large_digits(20)
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number:02}.png")
    expected = [each["label"] for each in lct_tf.predict(model, sorted(tmp_path.glob("*.png")))]
    assert lines("classify", model, pictures=[(image, 1) for image in images]) == expected
    assert len(set(expected)) > 5


def test_the_threshold_and_the_doubts_are_those_of_predict(clinic_run, tmp_path):
    model, files = clinic_run / "model_int8.tflite", telling_pictures(clinic_run, tmp_path)
    expected = [
        " ".join([each["label"], *(why.upper().replace(" ", "_") for why in each["unsure"])])
        for each in lct_tf.predict(model, files)
    ]
    pictures = [(Image.open(file).convert("RGB"), 1) for file in files]
    assert lines("assess", model, pictures=pictures) == expected
    assert expected[2].endswith("UNFAMILIAR")


def test_training_lowers_the_loss_and_putting_weights_back_repeats_it(exported_run):
    images, labels = large_digits(40)
    examples = [(image, 1, (label + 1) % 10) for image, label in zip(images, labels, strict=True)]
    model = exported_run / "model_trainable.tflite"
    *losses, again = map(float, lines("train", model, pictures=examples))
    assert losses[-1] < 0.7 * losses[0]
    assert again == losses[0]

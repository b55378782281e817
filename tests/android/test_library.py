"""The plain Kotlin part of android/, compiled, on the real interpreter and against Pillow."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from filelock import FileLock
from PIL import Image, ImageOps

import lct_tf
from lct_tf.data import pixels
from lct_tf.export.labels import with_labels
from tests.data.samples import load

pytestmark = pytest.mark.skipif(
    "LCT_KOTLIN" not in os.environ, reason="Set LCT_KOTLIN; needs kotlinc."
)

SOURCES = Path(__file__).parents[2] / "android/lct/src"


def encoded(array):
    return base64.b64encode(array.tobytes()).decode()


def answer(interpreter, kind, signature, *words):
    runner = interpreter.get_signature_runner(signature)
    details = runner.get_input_details()
    if kind == "shape":
        return " ".join(map(str, details[words[0]]["shape"]))
    inputs = {
        name: np.frombuffer(base64.b64decode(text), details[name]["dtype"]).reshape(
            details[name]["shape"]
        )
        for name, text in zip(words[::2], words[1::2], strict=True)
    }
    return " ".join(f"{name} {encoded(array)}" for name, array in runner(**inputs).items())


@pytest.fixture(scope="module")
def kotlin(shared_folder):
    jar, sources = shared_folder / "lct.jar", SOURCES.glob("*/kotlin/org/lcttf/*.kt")
    with FileLock(shared_folder / "kotlin.lock"):
        if not jar.exists():
            subprocess.run(["kotlinc", *sources, "-include-runtime", "-d", jar], check=True)

    def run(job, path, model=None):
        interpreter, results = model and Interpreter(str(model), num_threads=1), []
        command = ["java", "-cp", jar, "org.lcttf.DriverKt", job, path, str(model)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            for kind, *words in map(str.split, process.stdout):
                if kind == "result":
                    results.append(base64.b64decode(words[0]).decode())
                else:
                    print(answer(interpreter, kind, *words), file=process.stdin, flush=True)
        assert process.returncode == 0
        return results

    return run


def write_pictures(path, pictures):
    lines = []
    for image, orientation, *numbers in pictures:
        argb = np.asarray(image.convert("RGBA"))[..., [2, 1, 0, 3]]  # Little-endian integers.
        lines.append(" ".join(map(str, [*image.size, orientation, encoded(argb), *numbers])))
    path.write_text("\n".join(lines))
    return path


def test_rotation_crop_and_resize_match_training_to_the_bit(kotlin, tmp_path):
    random, pictures, expected = np.random.RandomState(0), [], []
    for number in range(160):
        height, width = random.randint(1, 700 if number % 20 == 0 else 70, 2)
        image = Image.fromarray(random.randint(256, size=(height, width, 4), dtype=np.uint8))
        image = image if number % 3 == 0 else image.convert("RGB")
        size = (32, 32) if number % 5 else tuple(random.randint(1, 40, 2).tolist())
        image.getexif()[0x0112] = orientation = number % 9
        pictures.append((image, orientation, *size[::-1]))
        upright = pixels.on_white(ImageOps.exif_transpose(image))
        expected.append(encoded(pixels.fit_image(upright, size)))
    assert kotlin("fit", write_pictures(tmp_path / "pictures", pictures)) == expected


def test_white_strokes_on_a_transparent_ground_are_shown_on_black(kotlin, tmp_path):
    alpha = np.uint8([[0, 255], [128, 0]])
    image = Image.fromarray(np.dstack([np.full((2, 2, 3), 255, np.uint8), alpha]))
    pictures = write_pictures(tmp_path / "pictures", [(image, 1, 2, 2)])
    assert kotlin("fit", pictures) == [encoded(np.dstack([alpha] * 3))]


@pytest.mark.parametrize("form", ["int8", "integer", "trainable"])
def test_the_golden_answers_match_and_wrong_ones_do_not(kotlin, exported_run, tmp_path, form):
    model, golden = (exported_run / f"model_{form}.{end}" for end in ("tflite", "golden.json"))
    assert kotlin("golden", golden, model) == []

    wrong = json.loads(golden.read_text())
    wrong["cases"][1]["orientation"] = 5
    wrong["cases"][2]["probabilities"][0] += 2 * wrong["cases"][2]["tolerance"]
    (tmp_path / "wrong.json").write_text(json.dumps(wrong, indent=1))
    first, second = kotlin("golden", tmp_path / "wrong.json", model)
    assert first == "Case 1 has other pixels."
    assert second.startswith("Case 2 is off by")


def large_digits(count):
    digits = load("digits")
    images = [pixels.as_image(image).resize((50, 44)) for image in digits.image_file.map()[:count]]
    return images, digits.labels[:count]


def test_labels_are_those_of_predict(kotlin, finished_run, tmp_path):
    model = shutil.copy(finished_run / "model_int8.tflite", tmp_path)
    bare = Path(model).read_bytes().rpartition(b"PK\3\4")[0]
    Path(model).write_bytes(with_labels(bare, [f"猫 {number}" for number in range(10)]))
    images, _ = large_digits(20)
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number:02}.png")
    expected = [each["label"] for each in lct_tf.predict(model, sorted(tmp_path.glob("*.png")))]
    listed = write_pictures(tmp_path / "pictures", [(image, 1) for image in images])
    assert kotlin("classify", listed, model) == expected
    assert len(set(expected)) > 5


def test_training_lowers_the_loss_and_putting_weights_back_repeats_it(
    kotlin, exported_run, tmp_path
):
    images, labels = large_digits(40)
    examples = [(image, 1, (label + 1) % 10) for image, label in zip(images, labels, strict=True)]
    listed = write_pictures(tmp_path / "pictures", examples)
    *losses, again = map(float, kotlin("train", listed, exported_run / "model_trainable.tflite"))
    assert losses[-1] < 0.7 * losses[0]
    assert again == losses[0]

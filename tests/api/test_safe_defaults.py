"""What a model must know that it does not know, and what an update must not forget."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lct_tf
from benchmarks.strangers import write_strangers
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.runs.folder import RunFolder


def digits_of_32_pixels(classes, count):
    digits = load_digits(n_class=classes)
    small = (Image.fromarray(np.uint8(each * 15)) for each in digits.images[:count])
    return np.stack([each.resize((32, 32)) for each in small]), digits.target[:count]


@pytest.mark.parametrize("options", [{}, {"recipe": "paper"}])
def test_a_model_of_80_images_is_unsure_of_blanks_text_and_noise(options, quick, tmp_path):
    images, labels = digits_of_32_pixels(2, 80)
    np.savez(data := tmp_path / "data.npz", images=images, labels=labels)
    write_strangers(tmp_path / "strangers", count=4, seed=0)

    result = lct_tf.federate(**quick | options | {"dataset": data}, out=tmp_path / "run")

    said = lct_tf.predict(result.model_file, tmp_path / "strangers")
    assert ["unfamiliar" in each["unsure"] for each in said] == [True] * 12
    assert RunFolder(result.folder).scores()["unfamiliar_share"] < 0.2


def test_a_class_without_training_images_is_never_answered_and_is_named(quick, tmp_path):
    images, labels = digits_of_32_pixels(3, 240)
    is_test = (labels == 1) | (np.arange(240) < 60)
    train = {"train_images": images[~is_test], "train_labels": labels[~is_test]}
    np.savez(
        data := tmp_path / "data.npz",
        **train,
        test_images=images[is_test],
        test_labels=labels[is_test],
    )

    (code := tmp_path / "linear.py").write_text(code.read_text().replace("head", "last"))
    teacher = lct_tf.federate(**quick | {"dataset": data}, out=tmp_path / "teacher")
    taught = {"dataset": data, "algorithm": "distill", "teacher": teacher.folder}

    result = lct_tf.federate(**quick | taught, out=tmp_path / "run")

    assert result.rule["untrained_classes"] == teacher.rule["untrained_classes"] == ["1"]
    write_strangers(tmp_path / "strangers", count=2, seed=0)
    for each in lct_tf.predict(result.model_file, tmp_path / "strangers"):
        assert each["probabilities"]["1"] < 1e-6
    assert not np.array(RunFolder(result.folder).scores()["confusion"])[:, 1].any()
    assert "No training image of 1." in (result.folder / "model_card.md").read_text()


def test_an_update_keeps_the_target_and_its_class(quick, add_photos, tmp_path):
    add_photos(range(160))
    target = {"min_sensitivity": 0.8, "positive_class": "blue", "min_confidence": 0.9}
    first = lct_tf.federate(**quick, **target, out=tmp_path / "first")
    add_photos(range(160, 220))

    update = lct_tf.federate(**quick, start=first.folder, out=tmp_path / "update")

    point = update.rule["operating_point"]
    assert (point["target"], point["positive_class"]) == ("sensitivity", "blue")
    assert (point["at_least"], update.rule["min_confidence"]) == (pytest.approx(0.8), 0.9)
    with pytest.raises(InputError, match="--min_sensitivity=0 gives it up"):
        lct_tf.federate(**quick, start=first.folder, validation_fraction=0, out=tmp_path / "no")


@pytest.mark.parametrize("target", ["sensitivity", "specificity"])
def test_the_int8_file_itself_meets_the_target_on_the_validation_images(target, quick, tmp_path):
    images, digits = digits_of_32_pixels(10, 400)
    np.savez(data := tmp_path / "data.npz", images=images, labels=digits % 2)
    options = {"dataset": data, "max_int8_drop": 1, f"min_{target}": 0.99}
    hidden = "    features = keras.layers.Dense(4, name='hidden')(features)\n    return"
    (code := tmp_path / "linear.py").write_text(code.read_text().replace("    return", hidden))

    result = lct_tf.federate(**quick | options, out=tmp_path / "run")

    assert lct_tf.evaluate_run(result.folder, split="validation")[target] == 1


@pytest.mark.parametrize(("classes", "smoothing"), [(2, 0), (3, 0.1)])
def test_two_classes_get_no_label_smoothing(classes, smoothing, backbone, tmp_path):
    images, labels = digits_of_32_pixels(classes, 200)
    np.savez(data := tmp_path / "data.npz", images=images, labels=labels)
    for options in {}, {"backbone": str(backbone), "image_size": 16}:
        config, _ = configure({"dataset": str(data), **options})
        assert config.settings.training.label_smoothing == smoothing

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import lct_tf
from lct_tf import InputError, RunError
from lct_tf.data.drawing import made_up_picture
from lct_tf.data.pixels import to_rgb
from lct_tf.evaluation import confidence
from lct_tf.export import flatbuffer, quantize, ranges
from lct_tf.export.checks import check_tally, is_close, tally
from lct_tf.export.convert import to_float_model
from lct_tf.export.interpreter import Answers, PhoneModel
from lct_tf.export.labels import read_labels, with_labels
from lct_tf.export.rule import distance, thumbnail
from lct_tf.federated.plan import global_weights
from lct_tf.models.network import Network
from lct_tf.runs.folder import RunFolder
from lct_tf.training.solved_head import triangle

LABELS = np.arange(100) % 4
IN_ONE_PARTITION = "lct-1/1", "lct-fast", "resnet-20", "mobilenetv2/0.2", "vit-2/4", "cct-2/2"


def exported(model, images, quantizer=quantize.to_int8):
    content = to_float_model(model)
    found = ranges.measure_extremes(content, images).overall | ranges.pixel_ranges(content)
    return flatbuffer.finished(quantizer(content, found), "A title")


def probabilities(model, images):
    return keras.activations.softmax(model(images.astype(np.float32))).numpy()


@pytest.mark.parametrize("quantizer", [quantize.to_int8, quantize.to_integer_only])
@pytest.mark.parametrize("channels", [1, 3])
def test_calibrating_on_dim_images_clips_no_bright_pixel(channels, quantizer):
    pixels = keras.Input((5, 7, channels))
    features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 64)(pixels))
    model = keras.Model(pixels, keras.layers.Dense(2)(features))
    model.set_weights([np.eye(35 * channels)[:, [0, -1]], np.zeros(2)])
    dim = np.random.RandomState(0).randint(20, 60, (32, 5, 7, channels)).astype(np.uint8)

    content = with_labels(exported(model, dim, quantizer), ["<b>", "猫"])

    phone = PhoneModel(content)
    assert phone.takes_plain_pixels
    assert read_labels(content) == ["<b>", "猫"]
    np.testing.assert_allclose(phone.probabilities(dim), probabilities(model, dim), atol=0.01)
    first_scales = [
        tensor.quantization.scale[0]
        for tensor in flatbuffer.unpacked(content).subgraphs[0].tensors
        if tensor.type == schema.TensorType.INT8 and list(tensor.shape[:3]) == [1, 5, 7]
    ]
    assert max(first_scales) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "normalization"),
    [*((name, "batch") for name in IN_ONE_PARTITION), ("lct-fast", "group")],
)
def test_the_small_families_export_at_an_odd_size_in_one_partition(name, normalization):
    keras.utils.set_random_seed(0)
    model = lct_tf.build_model(name, image_size=13, normalization=normalization)
    random = np.random.RandomState(0)
    images = np.stack([made_up_picture(random, (13, 13)) for _ in range(16)])
    for variable in Network(model).statistics.values():  # Keeps signals alive in deep models.
        variable.assign(variable * 0.3)
    expected = probabilities(model, images)

    in_float = PhoneModel(flatbuffer.finished(to_float_model(model), name))
    in_int8 = PhoneModel(exported(model, images))

    np.testing.assert_allclose(in_float.probabilities(images), expected, atol=1e-4)
    assert np.abs(in_int8.probabilities(images) - expected).mean() < 0.01
    assert in_int8.xnnpack_partitions == 1


@pytest.mark.parametrize("channels", [1, 3])
def test_in_int8_the_rule_holds_far_outside_the_calibrated_ranges(channels):
    pixels = keras.Input((16, 16, channels))
    features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 64)(pixels))
    model = keras.Model(pixels, keras.layers.Dense(2)(features))
    random = np.random.RandomState(0)
    dim, wild = (random.randint(n, size=(80, 16, 16, channels), dtype=np.uint8) for n in (40, 256))
    rows = np.float64(thumbnail(dim))
    gaussian = confidence.gaussian("thumbnail", 80, rows.sum(0), triangle(rows.T @ rows))
    gaussian[:, 1] /= 60  # So that the scores of the wild images stay below their ceiling.
    rule = {"scale": np.float32(0.5), "min_confidence": 0.7, "gaussians/thumbnail": gaussian}
    content = to_float_model(model, rule=rule)
    bright = ranges.pixel_ranges(content)
    assert [0, 255 / 64] in [pytest.approx(each.tolist()) for each in bright.values()]

    content = quantize.to_int8(content, ranges.measure_extremes(content, dim).overall | bright)

    phone = PhoneModel(flatbuffer.finished(content, "A title", ["probabilities", "unsure"]))
    scores = [phone.infer(to_rgb(image)[None])["unsure"][0, 1] for image in wild]
    np.testing.assert_allclose(scores, distance(thumbnail(wild), gaussian)[:, 0] / 2, rtol=1e-3)
    assert phone.xnnpack_partitions == 1
    if channels == 1:  # A grey model's rule sees a photograph as Pillow turns it grey.
        photo = random.randint([256, 64, 128], size=(16, 16, 3)).astype(np.uint8)
        grey = np.asarray(Image.fromarray(photo).convert("F"))[None, ..., None]
        expected = float(distance(thumbnail(grey), gaussian)[0, 0]) / 2
        assert phone.infer(photo[None])["unsure"][0, 1] == pytest.approx(expected, rel=1e-3)


def test_an_operation_that_litert_lacks_is_named():
    pixels = keras.Input((2, 2, 3))
    odd = keras.layers.Lambda(tf.math.bessel_i0e)(keras.layers.Flatten()(pixels))
    with pytest.raises(InputError, match="no builtin form of BesselI0e"):
        to_float_model(keras.Model(pixels, odd))


def answering(wrong=0, chosen=None, confidence=1.0):
    """Gives `LABELS`, but for the first few."""
    chosen = (LABELS + (np.arange(100) < wrong)) % 4 if chosen is None else chosen
    probabilities = confidence * np.eye(4)[chosen] + (1 - confidence) / 4
    return Answers(probabilities, chosen, np.zeros((100, 2), bool))


def test_a_collapsed_model_fails():
    with pytest.raises(RunError, match="collapsed"):
        check_tally("int8", tally(answering(), answering(chosen=LABELS * 0), LABELS), max_drop=0.05)


def test_a_much_worse_model_fails_and_a_slightly_worse_one_passes():
    check_tally("int8", tally(answering(), answering(5), LABELS), max_drop=0.05)
    with pytest.raises(RunError, match=r"94\.00% against 100\.00%.* --max_int8_drop=0\.07"):
        check_tally("int8", tally(answering(), answering(6), LABELS), max_drop=0.05)


def test_every_output_is_checked():
    check_tally("int8", tally(answering(), answering(confidence=0.97), LABELS), max_drop=0.01)
    with pytest.raises(RunError, match=r"probabilities 7\.5 points away"):
        check_tally("int8", tally(answering(), answering(confidence=0.9), LABELS), max_drop=0.01)
    same = tally(answering(), answering(), LABELS)
    check_tally("int8", same | {"unfamiliar": 2}, max_drop=0.01)
    with pytest.raises(RunError, match=r"unfamiliar: 3\.00% against 0\.00%"):
        check_tally("int8", same | {"unfamiliar": 3}, max_drop=0.01)


def test_a_file_that_is_better_by_chance_is_not_close_either():
    assert is_close(tally(answering(1), answering(), LABELS), max_drop=0.01)
    assert not is_close(tally(answering(2), answering(), LABELS), max_drop=0.01)


def test_every_format_is_checked_described_and_golden(exported_run):
    folder = RunFolder(exported_run)
    exports, card = folder.exports(), folder.card_file.read_text()
    assert list(exports) == ["int8", "integer", "float16", "float32", "trainable"]
    assert exports["int8"]["calibration"] == "omse"
    assert exports["float32"]["agreement"] == exports["trainable"]["agreement"] == 1
    assert exports["int8"]["bytes"] < exports["float16"]["bytes"] < exports["float32"]["bytes"]
    for form, figures in exports.items():
        assert figures["agreement"] > 0.95
        assert figures["file"] in card
        assert figures["file"] in folder.report_file.read_text()
        golden = json.loads(folder.golden_file(form).read_text())
        inputs = np.uint8([list(bytes.fromhex(case["input"])) for case in golden["cases"]])
        # Through the other set of kernels than the answers came from.
        model = PhoneModel(folder.exported_file(form).read_bytes(), uses_xnnpack=False)
        expected = [case["probabilities"] for case in golden["cases"]]
        got = model.probabilities(inputs.reshape(-1, 8, 8, 3))
        tolerances = [case["tolerance"] for case in golden["cases"]]
        assert np.all(np.abs(got - expected).max(axis=1) <= tolerances)
        swapped = model.probabilities(inputs.reshape(-1, 8, 8, 3)[..., ::-1].copy())
        assert np.any(np.abs(swapped - expected).max(axis=1) > tolerances)


def test_sensitive_layers_stay_in_float_and_a_failed_export_leaves_every_file(
    longer_run, in_one_process, tmp_path
):
    run_copy = shutil.copytree(longer_run, tmp_path / "run")

    def phone_files():
        return {path.name: path.read_bytes() for path in run_copy.glob("model_*")}

    folder, before = RunFolder(run_copy), phone_files()
    assert folder.exports()["int8"]["fallback"] == 0
    checkpoint, accuracy = folder.checkpoints.latest(), folder.result()["float_accuracy"]
    weights = global_weights(checkpoint.state)
    # The float model is unchanged, but one channel now takes the whole range of int8.
    weights["trainable/conv_1.kernel"][..., 0] *= 3e3
    weights["trainable/conv_1.bias"][0] *= 3e3
    weights["trainable/conv_2.kernel"][:, :, 0] /= 3e3
    folder.checkpoints.save(checkpoint)

    with pytest.raises(RunError, match=r"The integer model .* It was not written"):
        lct_tf.export_run(run_copy, format="integer")
    assert phone_files() == before

    result = lct_tf.export_run(run_copy, format="integer", max_int8_drop=1)
    assert result.int8_accuracy == pytest.approx(accuracy, abs=0.01)
    assert result.exports["int8"]["fallback"] > 0
    assert "in float" in folder.card_file.read_text()

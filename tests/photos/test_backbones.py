"""Reading a backbone: its answers against LiteRT's, its download, and files that are none."""

import hashlib

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import lct_tf
from lct_tf import InputError
from lct_tf.models.pretrained import backbones
from lct_tf.models.pretrained.backbones import read_backbone
from tests.mobilenet import CLASSES, SIDE, mobilenet_file

IMAGES = np.random.RandomState(0).randint(256, size=(4, SIDE, SIDE, 3))


def makers_logits(file, images):
    interpreter = Interpreter(str(file))
    interpreter.allocate_tensors()
    [first], [last] = interpreter.get_input_details(), interpreter.get_output_details()
    for image in images:
        interpreter.set_tensor(first["index"], np.float32(image[None] / 128 - 1))
        interpreter.invoke()
        yield interpreter.get_tensor(last["index"]).ravel()


def our_logits(file, images, model="lct-photos"):
    shape = {"image_size": SIDE, "channels": images.shape[-1], "classes": CLASSES}
    built, classifier = (
        lct_tf.build_model(model, backbone=file, **shape),
        read_backbone(str(file))[2],
    )
    kernel = np.zeros(built.get_layer("head").kernel.shape)
    kernel[-32:] = classifier["kernel"][0, 0]
    built.get_layer("head").set_weights([kernel, classifier["bias"]])
    return built(np.float32(images)).numpy()


@pytest.mark.parametrize("model", ["lct-photos", "lct-photos-encoder"])
@pytest.mark.parametrize("channels", [3, 1])
def test_the_imported_network_computes_what_litert_does(backbone, model, channels):
    images = IMAGES[..., :channels]
    wanted = list(makers_logits(backbone, np.broadcast_to(images, IMAGES.shape)))
    np.testing.assert_allclose(our_logits(backbone, images, model), wanted, atol=1e-4)


def test_int8_weights_with_a_scale_for_each_channel_are_read(backbone, tmp_path):
    (file := tmp_path / "int8.tflite").write_bytes(mobilenet_file(in_int8=True))
    wanted = list(makers_logits(backbone, IMAGES))
    np.testing.assert_allclose(our_logits(file, IMAGES), wanted, atol=0.05 * np.std(wanted))


def test_a_name_is_downloaded_once_and_only_with_the_pinned_hash(host, backbone, monkeypatch):
    tiny = backbones.BACKBONES["tiny"]
    host.files[tiny.file] = content = backbone.read_bytes()
    with pytest.raises(InputError, match=f"not {tiny.sha256}.*--backbone=FILE"):
        read_backbone("tiny")

    pinned = tiny._replace(sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(backbones.BACKBONES, "tiny", pinned)
    assert "Apache License 2.0" in read_backbone("tiny").credit == read_backbone("tiny").credit
    assert len(host.requests) == 2


def test_files_that_are_no_backbone_are_refused_with_the_cause(backbone, tmp_path):
    content, file = backbone.read_bytes(), tmp_path / "odd.tflite"
    with pytest.raises(InputError, match="Did you mean small"):
        read_backbone("smal")
    for odd, cause in [
        (b"", "no TFLite file"),
        (b"<html>Not found</html>", "no TFLite file"),
        (mobilenet_file(activation="relu"), "ReLU6"),
        (mobilenet_file(activation="sigmoid"), "LOGISTIC"),
        *((content[:end], "damaged") for end in range(8, len(content) - 100, 997)),
    ]:
        file.write_bytes(odd)
        with pytest.raises(InputError, match=cause):
            read_backbone(str(file))


def test_a_flipped_byte_is_read_or_refused_and_never_crashes(backbone, tmp_path):
    random, file, refused = np.random.RandomState(0), tmp_path / "flipped.tflite", 0
    for _ in range(300):
        content = bytearray(backbone.read_bytes())
        content[-random.randint(1, 4000)] ^= 1 << random.randint(8)
        file.write_bytes(content)
        try:
            read_backbone(str(file))
        except InputError:
            refused += 1
    assert refused

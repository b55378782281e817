"""The client file and the trainable file in LiteRT, against TensorFlow's own training."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import lct_tf
from lct_tf import trees
from lct_tf.export import flatbuffer, lowering
from lct_tf.export.flat_model import to_tflite
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated import direct
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.program import Program
from lct_tf.layers import Encoder, SeqPool, Tokenizer
from lct_tf.layers.normalization import GroupNorm
from lct_tf.models.network import Network
from lct_tf.models.rewriting import replay
from lct_tf.on_device.client_file import client_file
from lct_tf.on_device.scripts import Performer
from lct_tf.on_device.trainable_file import trainable_file
from lct_tf.on_device.training import Training, as_vector
from lct_tf.settings import TrainingSettings
from lct_tf.training.augmentation import draws_for, transformed

SHARES = np.float32([0.5, 0.3, 0.2])


def model_with_every_operation():
    """At an odd size, so that strides meet uneven padding."""
    pixels = keras.Input((13, 10, 1))
    maps = keras.layers.Conv2D(3, 2, name="valid")(keras.layers.Rescaling(1 / 128, -1)(pixels))
    maps = keras.layers.BatchNormalization(name="stock")(maps)
    maps = keras.layers.Conv2D(1, 1, activation=tf.nn.relu6, bias_initializer="ones", name="c")(
        maps
    )
    maps = keras.layers.Conv2D(4, 3, 2, "same", name="strided")(GroupNorm(1, name="g")(maps))
    maps = keras.layers.Conv2D(1, 1, name="narrow")(keras.layers.ZeroPadding2D(2)(maps))
    tokenizer = Tokenizer((32,), width=8, bottleneck_width=4, bottleneck_strides=(2, 1), name="t")
    tokens = Encoder(8, 2, 8, dropout=0, name="e")(tokenizer(maps))
    return keras.Model(pixels, keras.layers.Dense(3, name="h")(SeqPool(name="p")(tokens)))


def model_without_statistics():
    pixels = keras.Input((13, 10, 3))
    maps = keras.layers.Conv2D(4, 3, trainable=False, name="frozen")(pixels / 128 - 1)
    maps = keras.layers.Conv2D(3, 2, name="valid")(maps)
    return keras.Model(pixels, keras.layers.Dense(3, name="h")(keras.layers.Flatten()(maps)))


@pytest.mark.parametrize(
    ("algorithm", "build", "images", "more"),
    [
        ("fedavg", model_with_every_operation, 12, {}),
        ("fedsgd", model_with_every_operation, 12, {}),
        # Short batches, which are filled, and for a gradient also cut into pieces.
        ("fedavg", model_without_statistics, 11, {"local_epochs": 1.5, "mirror": True}),
        ("fedsgd", model_without_statistics, 29, {"batch_size": 20, "class_weights": "balanced"}),
    ],
)
def test_a_litert_client_sends_what_a_tensorflow_client_sends(algorithm, build, images, more):
    keras.utils.set_random_seed(0)
    sgd = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.1, "grad_clip_norm": 2}
    settings = TrainingSettings(**{"batch_size": 6} | more, **sgd, prior_shift=True, shift=0.2)
    # First, since on Keras 2 it spoils the models made before it.
    plan = direct.compile_plan(Program(build_algorithm(algorithm, settings), build))
    network, random = Network(build()), np.random.RandomState(0)
    weights = network.arrays()
    data = {
        "images": random.randint(
            256, size=(images, *network.model.input_shape[1:]), dtype=np.uint8
        ),
        "labels": random.randint(3, size=images),
        "seed": np.array([1, 2]),
        "learning_rate": 0.01,
        "class_shares": SHARES,
        "rounds_left": 0,
    }
    expected = plan.train(context=weights, data=data)

    is_plain = algorithm == "fedsgd"
    atol = 1e-5 if is_plain else 1e-6  # A gradient is a hundred times as large as a step.
    training, performer = Training(settings, is_plain, weights), Performer()
    files = {
        "model": client_file(network, settings, is_plain),
        "weights": training.vector.tobytes(),
    }
    script = training.script("model", "weights", np.arange(images), data)
    for _ in range(2):  # The second time shows that the optimizer starts afresh.
        vector = performer.perform(script.calls, script.sends, data["images"], files.get)
        result = script.answer(vector)
        assert result.keys() == expected.keys()
        for path, array in expected.items():
            np.testing.assert_allclose(result[path], array, rtol=1e-4, atol=atol, err_msg=path)
    assert np.abs(trees.branch(result, "message/delta")["valid.kernel"]).max() > 1e-4


def test_rotation_and_zoom_in_litert_are_tensorflows():
    settings, random = TrainingSettings(rotate=40, zoom=0.3), np.random.RandomState(0)
    images = random.randint(256, size=(4, 9, 7, 3)).astype(np.float32)
    draws = draws_for(4, tf.constant([1, 2], tf.int64))
    traced = tf.function(lambda each: transformed(each, settings, draws), autograph=False)
    traced = traced.get_concrete_function(spec := tf.TensorSpec(images.shape))

    def lowered(images):
        return {"warped": replay(traced, [images], lowering.FOR_TRAINING)[0]}

    content = to_tflite({"warp": (lowered, {"images": spec})}, tf.Module())
    warped = Interpreter(model_content=content).get_signature_runner()(images=images)["warped"]
    differences = np.abs(warped - transformed(images, settings, draws).numpy())
    assert differences.max() <= 1  # Where a half is rounded the other way.
    assert differences.mean() < 0.01 < np.abs(warped - images).mean()


def test_adam_on_the_device_matches_kerass():
    pixels = keras.Input((1, 1, 3))
    model = keras.Model(pixels, keras.layers.Dense(3)(keras.layers.Flatten()(pixels / 255)))
    network, settings = Network(model), TrainingSettings(batch_size=2, label_smoothing=0)
    phone = PhoneModel(trainable_file(network, settings, SHARES))
    model.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    images, labels = np.uint8([[9, 200, 30], [250, 5, 90]]).reshape(2, 1, 1, 3), np.int32([0, 2])
    rate = np.float32([0.1])
    for _ in range(3):
        phone.call("train", images=images, labels=labels, class_counts=SHARES, learning_rate=rate)
        model.train_on_batch(images.astype(np.float32), labels)
    trained = phone.call("get_weights", unused=rate)["weights"]
    np.testing.assert_allclose(trained, as_vector(network.arrays()), atol=1e-5)


def test_the_file_declares_its_lowest_runtime_and_avoids_what_old_ones_get_wrong(exported_run):
    model = flatbuffer.unpacked((exported_run / "model_trainable.tflite").read_bytes())
    [entry] = (each for each in model.metadata if each.name == b"min_runtime_version")
    declared = bytes(model.buffers[entry.buffer].data).rstrip(b"\0").split(b".")
    assert list(map(int, declared)) >= [2, 7, 0]
    axes = [
        np.prod(graph.tensors[reversal.inputs[1]].shape)
        for graph in model.subgraphs
        for reversal in flatbuffer.operators(
            model, flatbuffer.schema.BuiltinOperator.REVERSE_V2, graph
        )
    ]
    assert set(axes) == {1}


def test_a_model_that_cannot_be_made_trainable_names_the_operation():
    pixels = keras.Input((5, 5, 3))
    logits = keras.layers.Dense(3)(keras.layers.Flatten()(pixels))
    network = Network(keras.Model(pixels, keras.layers.Lambda(tf.math.bessel_i0e)(logits)))
    with pytest.raises(lct_tf.InputError, match=r"cannot be made trainable.*BesselI0e"):
        trainable_file(network, TrainingSettings(batch_size=2), SHARES)

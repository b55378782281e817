"""The trainable file in the real interpreter, against TensorFlow's own training."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lct_tf
from lct_tf import trees
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated import direct, on_device
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.program import Program
from lct_tf.layers import Encoder, SeqPool, Tokenizer
from lct_tf.layers.normalization import GroupNorm
from lct_tf.models.network import Network
from lct_tf.settings import TrainingSettings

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


@pytest.mark.parametrize("algorithm", ["fedavg", "fedsgd"])
def test_a_litert_client_sends_what_a_tensorflow_client_sends(algorithm):
    keras.utils.set_random_seed(0)
    settings = TrainingSettings(
        optimizer="sgd",
        momentum=0.9,
        weight_decay=0.1,
        clip_norm=2,
        batch_size=6,
        prior_shift=True,
        shift=0.2,
    )
    # First, since on Keras 2 it spoils the models made before it.
    plan = direct.compile_plan(
        Program(build_algorithm(algorithm, settings), model_with_every_operation)
    )
    network, random = Network(model_with_every_operation()), np.random.RandomState(0)
    weights = network.arrays()
    data = {
        "images": random.randint(256, size=(12, 13, 10, 1), dtype=np.uint8),
        "labels": random.randint(3, size=12),
        "seed": np.array([1, 2]),
        "learning_rate": 0.01,
        "class_shares": SHARES,
        "rounds_left": 0,
    }
    expected = plan.train(context=weights, data=data)

    is_plain = algorithm == "fedsgd"
    atol = 1e-5 if is_plain else 1e-6  # A gradient is a hundred times as large as a step.
    stepping = on_device.plain_sgd(settings) if is_plain else settings
    model = PhoneModel(on_device.trainable_file(network, stepping, SHARES))
    for _ in range(2):  # The second time shows that the optimizer starts afresh.
        result = on_device.train_in_litert(model, settings, weights, data, is_plain)
        assert result.keys() == expected.keys()
        for path, array in expected.items():
            np.testing.assert_allclose(result[path], array, rtol=1e-4, atol=atol, err_msg=path)
    assert np.abs(trees.branch(result, "message/delta")["valid.kernel"]).max() > 1e-4


def test_adam_on_the_device_matches_kerass():
    pixels = keras.Input((1, 1, 3))
    model = keras.Model(pixels, keras.layers.Dense(3)(keras.layers.Flatten()(pixels / 255)))
    network, settings = Network(model), TrainingSettings(batch_size=2, label_smoothing=0)
    phone = PhoneModel(on_device.trainable_file(network, settings, SHARES))
    model.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    images, labels = np.uint8([[9, 200, 30], [250, 5, 90]]).reshape(2, 1, 1, 3), np.int32([0, 2])
    rate = np.float32([0.1])
    for _ in range(3):
        phone.call("train", images=images, labels=labels, class_counts=SHARES, learning_rate=rate)
        model.train_on_batch(images.astype(np.float32), labels)
    trained = phone.call("get_weights", unused=rate)["weights"]
    np.testing.assert_allclose(trained, on_device.as_vector(network.arrays()), atol=1e-5)


def test_a_model_that_cannot_be_made_trainable_names_the_operation():
    pixels = keras.Input((5, 5, 3))
    logits = keras.layers.Dense(3)(keras.layers.Flatten()(pixels))
    network = Network(keras.Model(pixels, keras.layers.Lambda(tf.math.bessel_i0e)(logits)))
    with pytest.raises(lct_tf.InputError, match=r"cannot be made trainable.*BesselI0e"):
        on_device.trainable_file(network, TrainingSettings(batch_size=2), SHARES)

"""A user's models and algorithm. The recorded runs hold this file's hash, so never edit it."""

import dataclasses

import keras
import tensorflow as tf

from lct_tf import methods
from lct_tf.layers import Encoder, SeqPool, Tokenizer

each = tf.nest.map_structure


def sequential(image_shape, classes):
    return keras.Sequential(
        [
            keras.Input(image_shape),
            keras.layers.Rescaling(1 / 127.5, offset=-1),
            keras.layers.Conv2D(4, 3, strides=2, activation="tanh"),
            keras.layers.Flatten(),
            keras.layers.Dense(8, activation="tanh"),
            keras.layers.Dense(classes),
        ]
    )


def convolutional(image_shape, classes):
    pixels = keras.Input(image_shape)
    maps = keras.layers.Conv2D(4, 3, strides=2)(keras.layers.Rescaling(1 / 255)(pixels))
    maps = keras.layers.Activation("tanh")(keras.layers.BatchNormalization(momentum=0.5)(maps))
    logits = keras.layers.Dense(classes, name="head")(keras.layers.Flatten()(maps))
    return keras.Model(pixels, logits)


def transformer(image_shape, classes):
    pixels = keras.Input(image_shape)
    tokenizer = Tokenizer((4,), width=8, bottleneck_strides=(), name="tokenizer")
    tokens = tokenizer(keras.layers.Rescaling(1 / 255)(pixels))
    tokens = Encoder(8, heads=8, mlp_width=8, dropout=0.1, head_width=2, name="encoder")(tokens)
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(SeqPool()(tokens)))


def algorithm(training):
    """Each client adds half of its last change to its new one, and keeps its logits small."""
    fedavg = methods.fedavg(training)

    def objective(step):
        return step.loss + 0.01 * tf.reduce_mean(step.logits**2)

    def client_update(models, weights, state, data):
        trained = methods.train_locally(models.shared, weights, data, training, objective=objective)
        result = methods.changes_from(weights, trained, data)
        delta = each(lambda new, last: new + last / 2, result.message["delta"], state["last"])
        return result._replace(message={**result.message, "delta": delta}, state={"last": delta})

    return dataclasses.replace(
        fedavg,
        init_client=lambda weights: {"last": each(tf.zeros_like, weights["trainable"])},
        client_update=client_update,
    )

"""A tiny model for FED-REV. A recorded run holds this file's hash, so never edit it."""

import keras

from lct_tf.layers import Encoder, SeqPool, Tokenizer


def build(image_shape, classes):
    pixels = keras.Input(image_shape, name="pixels")
    maps = keras.layers.Rescaling(1 / 255, name="scale")(pixels)
    tokens = Tokenizer((4,), width=8, bottleneck_strides=(), name="stem")(maps)
    tokens = Encoder(8, heads=8, mlp_width=8, dropout=0.1, head_width=2, name="block")(tokens)
    return keras.Model(
        pixels, keras.layers.Dense(classes, name="head")(SeqPool(name="pool")(tokens))
    )

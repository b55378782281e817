"""The Compact Convolutional Transformer, with two convolutions.

Hassani, Walton, Shah, Abuduweili, Li and Shi: "Escaping the Big Data Paradigm with Compact
Transformers", 2021.
"""

import keras
from keras import layers

from lct_tf.layers import SeqPool
from lct_tf.layers.embedding import Embedding
from lct_tf.layers.normalization import LayerNorm
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings


def build(
    image_shape: tuple[int, int, int], classes: int, settings: ModelSettings, encoders: int
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    for number, width in enumerate((64, 128), start=1):
        conv = layers.Conv2D(width, 3, padding="same", use_bias=False, name=f"conv_{number}")
        # ReLU and the maximum commute, and this order passes over a quarter of the values.
        maps = layers.ReLU()(layers.MaxPooling2D(3, 2, "same")(conv(maps)))
    tokens = encoded(Embedding(class_token=False, name="embedding")(maps), encoders, settings)
    pooled = SeqPool(name="pool")(LayerNorm(name="norm")(tokens))
    return keras.Model(pixels, layers.Dense(classes, name="head")(pooled), name="cct")

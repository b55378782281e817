"""A pure vision transformer: patches, a class token and a position embedding.

Dosovitskiy et al.: "An Image is Worth 16x16 Words", 2021, at the width of OnDev-LCT.
"""

import keras
import tensorflow as tf

from lct_tf.layers import Encoder
from lct_tf.layers.compat import serializable
from lct_tf.layers.normalization import standardized
from lct_tf.models.parts import unit_pixels
from lct_tf.settings import ModelSettings

_WIDTH = 128


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    encoders: int,
    patch: int,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    patches = keras.layers.Conv2D(_WIDTH, patch, patch, "same", name="patches")(maps)
    tokens = Embedding(name="embedding")(patches)
    for number in range(1, encoders + 1):
        name = f"encoder_{number}"
        tokens = Encoder(heads=settings.heads, dropout=settings.dropout, name=name)(tokens)
    logits = keras.layers.Dense(classes, name="head")(ClassToken(name="class_token")(tokens))
    return keras.Model(pixels, logits, name="vit")


@serializable
class Embedding(keras.layers.Layer):
    """From a map of patches to tokens. The class token is the embedding of an empty first place."""

    def build(self, input_shape: tf.TensorShape) -> None:
        _, height, width, channels = input_shape
        self.positions = self.add_weight(
            name="positions",
            shape=(height * width + 1, channels),
            initializer=keras.initializers.RandomNormal(stddev=0.2),
        )

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        places, channels = self.positions.shape
        tokens = tf.reshape(patches, [-1, places - 1, channels])
        return tf.pad(tokens, [[0, 0], [1, 0], [0, 0]]) + self.positions


@serializable
class ClassToken(keras.layers.Layer):
    """The first token, normalised. The dense layer after it stands in for LayerNorm's weights."""

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        first = tf.slice(tokens, [0, 0, 0], [-1, 1, -1])
        return standardized(tf.reshape(first, [-1, tokens.shape[-1]]))

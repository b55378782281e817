"""The pieces that several families share."""

import keras
import tensorflow as tf

from lct_tf.layers import Encoder
from lct_tf.settings import ModelSettings


def unit_pixels(image_shape: tuple[int, int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The model's input of 0 to 255, and the same from -1 to 1."""
    pixels = keras.Input(image_shape, name="pixels")
    return pixels, keras.layers.Rescaling(1 / 127.5, offset=-1, name="rescale")(pixels)


def encoded(tokens: tf.Tensor, encoders: int, settings: ModelSettings, **sizes: int) -> tf.Tensor:
    """`sizes` are arguments of `Encoder`."""
    shared = {"width": tokens.shape[-1], "heads": settings.heads, "dropout": settings.dropout}
    for number in range(1, encoders + 1):
        tokens = Encoder(**shared | sizes, name=f"encoder_{number}")(tokens)
    return tokens


def pooled_head(maps: tf.Tensor, classes: int) -> tf.Tensor:
    return keras.layers.Dense(classes, name="head")(keras.layers.GlobalAveragePooling2D()(maps))

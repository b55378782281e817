"""How every model begins, and how the convolutional ones end."""

import keras
import tensorflow as tf


def unit_pixels(image_shape: tuple[int, int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The model's input of 0 to 255, and the same from -1 to 1."""
    pixels = keras.Input(image_shape, name="pixels")
    return pixels, keras.layers.Rescaling(1 / 127.5, offset=-1, name="rescale")(pixels)


def pooled_head(maps: tf.Tensor, classes: int) -> tf.Tensor:
    return keras.layers.Dense(classes, name="head")(keras.layers.GlobalAveragePooling2D()(maps))

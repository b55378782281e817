"""Holds the building blocks that several model families share."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lct_tf.layers import Encoder
from lct_tf.layers.normalization import map_normalization
from lct_tf.settings import ModelSettings

Shades = Sequence[Sequence[float]] | None  # The mean and deviation of R, G and B, from 0 to 1.


def unit_pixels(
    image_shape: tuple[int, int, int], shades: Shades = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the 0 to 255 input, and that scaled to [-1, 1] or standardized by `shades`."""
    pixels = keras.Input(image_shape, name="pixels")
    if not shades:
        return pixels, keras.layers.Rescaling(1 / 127.5, offset=-1, name="rescale")(pixels)
    mean, deviation = np.array(shades, np.float32)
    return pixels, Apply(lambda values: (values - 255 * mean) * (1 / 255 / deviation))(pixels)


class Apply(keras.layers.Layer):
    """Wraps a function, since Keras 3 takes TensorFlow's operations only inside a layer."""

    def __init__(self, function: Callable[..., tf.Tensor]) -> None:
        super().__init__()
        self._function = function

    def call(self, inputs: Any) -> tf.Tensor:
        return self._function(*inputs) if isinstance(inputs, list) else self._function(inputs)


def conv_unit(
    maps: tf.Tensor,
    names: tuple[str, str],
    settings: ModelSettings,
    width: int | None,
    size: int = 1,
    stride: int = 1,
    activation: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """Applies convolution and normalization as PyTorch does. Without `width` it is depthwise."""
    if stride > 1 and size > 1:
        maps = keras.layers.ZeroPadding2D(size // 2)(maps)
    shape = size, stride, "same" if stride == 1 else "valid"
    if width:
        maps = keras.layers.Conv2D(width, *shape, use_bias=False, name=names[0])(maps)
    else:
        maps = keras.layers.DepthwiseConv2D(*shape, use_bias=False, name=names[0])(maps)
    maps = map_normalization(settings.normalization, maps.shape[-1], names[1], 1e-5)(maps)
    return Apply(activation)(maps) if activation else maps


def rounded_width(width: float) -> int:
    """Rounds to the nearest multiple of 8 that loses at most a tenth."""
    nearest = max(8, int(width + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * width)


def encoded(
    tokens: tf.Tensor,
    encoders: int,
    settings: ModelSettings,
    kind: type[Encoder] = Encoder,
    **sizes: Any,
) -> tf.Tensor:
    """Applies a stack of encoders of the class `kind`, with `sizes` as its arguments."""
    shared = {"width": tokens.shape[-1], "heads": settings.heads, "dropout": settings.dropout}
    for number in range(1, encoders + 1):
        tokens = kind(**shared | sizes, name=f"encoder_{number}")(tokens)
    return tokens


def pooled_head(maps: tf.Tensor, classes: int) -> tf.Tensor:
    return keras.layers.Dense(classes, name="head")(keras.layers.GlobalAveragePooling2D()(maps))

"""The model of the `fast` recipe: a small LCT on whitened patches, with no BatchNorm.

BatchNorm's statistics differ from client to client and lag behind the weights. Without it, the sum
of the clients' gradients is exactly that of their pooled images.
"""

import itertools

import keras
import tensorflow as tf

from lct_tf.layers import SeqPool
from lct_tf.layers.whitening import Whitening
from lct_tf.models.parts import encoded
from lct_tf.settings import ModelSettings

_LARGEST_SIDE = 5  # The largest side of the map that becomes the tokens.
_WIDTHS = 48, 64, 96


def build(image_shape: tuple[int, int, int], classes: int, settings: ModelSettings) -> keras.Model:
    pixels = keras.Input(image_shape, name="pixels")
    maps = Whitening(pools=min(image_shape[:2]) > 16, name="whitening")(pixels)
    numbers = itertools.count(1)
    while max(maps.shape[1:3]) > 4 * _LARGEST_SIDE:
        maps = _convolved(maps, 32, 2, f"shrink_{next(numbers)}")
    for number, width in enumerate(_WIDTHS, start=1):
        stride = 2 if max(maps.shape[1:3]) > _LARGEST_SIDE else 1
        maps = _convolved(maps, width, stride, f"conv_{number}")
    tokens = keras.layers.Reshape((maps.shape[1] * maps.shape[2], _WIDTHS[-1]), name="tokens")(maps)
    head_width = max(32 // settings.heads, 8)
    tokens = encoded(tokens, 1, settings, head_width=head_width, mlp_width=96, activation="relu")
    pooled = SeqPool(name="pool")(tokens)
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(pooled), name="lct")


def _convolved(maps: tf.Tensor, width: int, stride: int, name: str) -> tf.Tensor:
    return keras.layers.Conv2D(
        width, 3, stride, "same", activation="relu", kernel_initializer="he_normal", name=name
    )(maps)

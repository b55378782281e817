"""A fixed first layer that whitens an image's 3x3 patches.

The idea is that of Jordan: "94% on CIFAR-10 in 3.29 Seconds on a Single GPU", 2024, which takes
the filters from the training images. Those of any photographs are close to the cosine basis in
brightness and two opponent colours, so we write them down, and ask no client for anything.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lct_tf.layers.compat import serializable
from lct_tf.layers.normalization import FLOAT_SCOPE

# Stored models depend on these two tables, so they must never change.
_COSINES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# From a filter's frequency in colour, down and across, to its usual response to pixels / 64 - 2.
_DEVIATIONS = {
    (0, 0, 0): 5.0,
    (0, 0, 1): 1.0,
    (0, 1, 0): 1.0,
    (0, 0, 2): 0.38,
    (0, 2, 0): 0.38,
    (0, 1, 1): 0.32,
    (0, 1, 2): 0.13,
    (0, 2, 1): 0.13,
    (1, 0, 0): 1.1,
    (2, 0, 0): 0.45,
    (1, 0, 1): 0.16,
    (1, 1, 0): 0.16,
}


def whitening_filters(channels: int) -> np.ndarray:
    """Returns each filter and its negative, so that ReLU loses nothing."""
    colours = _COSINES if channels == 3 else np.sqrt([[3]])
    filters = [
        np.einsum("i,j,c->ijc", _COSINES[down], _COSINES[across], colours[colour]) / deviation
        for (colour, down, across), deviation in _DEVIATIONS.items()
        if colour < channels
    ]
    return np.stack([*filters, *np.negative(filters)], axis=-1).astype(np.float32)


@serializable
class Whitening(keras.layers.Layer):
    """Filters pixels of 0 to 255, and applies ReLU. It has no weights, and needs no gradient.

    Export keeps it in float, where XNNPACK convolves three channels several times as fast.

    Args:
        pools: Whether to halve the maps by max pooling, with no padding before it.
    """

    def __init__(self, pools: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pools = pools

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        filters, padding = whitening_filters(pixels.shape[-1]), "VALID" if self.pools else "SAME"
        with tf.name_scope(FLOAT_SCOPE):
            maps = tf.nn.relu(tf.nn.conv2d(pixels * (1 / 64) - 2, filters, 1, padding))
            return tf.nn.max_pool2d(maps, 2, 2, "SAME") if self.pools else maps

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pools": self.pools}

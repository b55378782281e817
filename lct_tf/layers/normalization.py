"""The normalisation layers that the models share."""

import math

import keras

from lct_tf.layers.compat import BatchNorm


def map_normalization(kind: str, channels: int, name: str) -> keras.layers.Layer:
    if kind == "batch":
        # Keras's momentum of 0.99 lags far behind in a client's few steps.
        return BatchNorm(momentum=0.9, name=name)
    if kind == "group":
        return keras.layers.GroupNormalization(groups=math.gcd(channels, 8), name=name)
    raise ValueError(f"normalization must be 'batch' or 'group', not {kind!r}.")


def token_normalization(name: str) -> keras.layers.Layer:
    # With a larger epsilon Keras 2 takes a path that is full of transposes.
    return keras.layers.LayerNormalization(epsilon=1e-5, name=name)

"""Implements the normalization layers that the models share."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers.compat import BatchNorm, serializable

FLOAT_SCOPE = "in_float"  # Export leaves what is computed under this name unquantized.

TOKEN_EPSILON = 1e-5


@serializable
class GroupNorm(keras.layers.GroupNormalization):
    """Applies GroupNorm to NHWC feature maps, in as few passes over them as it can."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(FLOAT_SCOPE):
            _, height, width, channels = inputs.shape
            rows = tf.reshape(inputs, [-1, height * width, channels])
            group_of = tf.one_hot(tf.range(channels) // (channels // self.groups), self.groups)
            averaging = tf.matmul(group_of, group_of, transpose_b=True) * (self.groups / channels)
            mean = tf.reduce_mean(rows, axis=1) @ averaging
            variance = tf.reduce_mean(tf.square(rows), axis=1) @ averaging - tf.square(mean)
            scale = self.gamma * tf.math.rsqrt(tf.nn.relu(variance) + self.epsilon)
            outputs = rows * scale[:, None] + (self.beta - mean * scale)[:, None]
            return tf.reshape(outputs, [-1, height, width, channels])


@serializable
class LayerNorm(keras.layers.LayerNormalization):
    """Applies LayerNorm over the last axis. Export keeps it in float."""

    def __init__(self, epsilon: float = TOKEN_EPSILON, **kwargs: Any) -> None:
        super().__init__(epsilon=epsilon, **kwargs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rows = standardized(tf.reshape(inputs, [-1, inputs.shape[-1]]), self.epsilon)
        return tf.reshape(rows * self.gamma + self.beta, [-1, *inputs.shape[1:]])


def map_normalization(
    kind: str, channels: int, name: str, epsilon: float = 1e-3
) -> keras.layers.Layer:
    if kind == "batch":
        # Keras's momentum of 0.99 lags far behind in a client's few steps.
        return BatchNorm(momentum=0.9, epsilon=epsilon, name=name)
    if kind == "group":
        return GroupNorm(groups=math.gcd(channels, 8), epsilon=epsilon, name=name)
    raise ValueError(f"normalization must be 'batch' or 'group', not {kind!r}.")


def token_normalization(
    name: str, epsilon: float = TOKEN_EPSILON
) -> keras.layers.LayerNormalization:
    """Returns a layer that only holds weights; see `standardized` and `dense_after_norm`."""
    return keras.layers.LayerNormalization(epsilon=epsilon, name=name)


def standardized(rows: tf.Tensor, epsilon: float = TOKEN_EPSILON) -> tf.Tensor:
    """Applies LayerNorm without weights. Its custom gradient takes half of autodiff's passes."""

    @tf.custom_gradient
    def standardize(rows: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        with tf.name_scope(FLOAT_SCOPE):
            centred = rows - _row_means(rows)
            scale = tf.math.rsqrt(_row_means(centred * centred) + epsilon)
            outputs = centred * scale

        def gradient(above: tf.Tensor) -> tf.Tensor:
            return scale * (above - _row_means(above) - outputs * _row_means(above * outputs))

        return outputs, gradient

    return standardize(rows)


def _row_means(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(rows, axis=-1, keepdims=True)

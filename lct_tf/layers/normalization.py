"""The normalisation layers that the models share."""

import math

import keras
import tensorflow as tf

from lct_tf.layers.compat import BatchNorm, serializable


@serializable
class GroupNorm(keras.layers.GroupNormalization):
    """GroupNorm over NHWC maps that passes over the whole map as seldom as it can."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = inputs.shape
        rows = tf.reshape(inputs, [-1, height * width, channels])
        group_of = tf.one_hot(tf.range(channels) // (channels // self.groups), self.groups)
        averaging = tf.matmul(group_of, group_of, transpose_b=True) * (self.groups / channels)
        mean = tf.reduce_mean(rows, axis=1) @ averaging
        variance = tf.reduce_mean(tf.square(rows), axis=1) @ averaging - tf.square(mean)
        scale = self.gamma * tf.math.rsqrt(tf.nn.relu(variance) + self.epsilon)
        outputs = rows * scale[:, None] + (self.beta - mean * scale)[:, None]
        return tf.reshape(outputs, [-1, height, width, channels])


def map_normalization(kind: str, channels: int, name: str) -> keras.layers.Layer:
    if kind == "batch":
        # Keras's momentum of 0.99 lags far behind in a client's few steps.
        return BatchNorm(momentum=0.9, name=name)
    if kind == "group":
        return GroupNorm(groups=math.gcd(channels, 8), name=name)
    raise ValueError(f"normalization must be 'batch' or 'group', not {kind!r}.")


def token_normalization(name: str) -> keras.layers.Layer:
    # With a larger epsilon Keras 2 takes a path that is full of transposes.
    return keras.layers.LayerNormalization(epsilon=1e-5, name=name)

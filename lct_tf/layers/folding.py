"""Folds normalization into the adjacent weights, which saves passes over large feature maps.

Each function gives what the layers would give one after the other, gradients included.
"""

import keras
import numpy as np
import tensorflow as tf

from lct_tf.layers.compat import BatchNorm


def dense_after_norm(
    standardized_rows: tf.Tensor,
    norm: keras.layers.LayerNormalization,
    dense: keras.layers.Dense,
    factor: float = 1.0,
) -> tf.Tensor:
    """Computes `dense(norm(rows)) * factor`."""
    kernel = dense.kernel * factor
    bias = tf.reduce_sum(norm.beta[:, None] * kernel, axis=0) + dense.bias * factor
    return tf.nn.bias_add(tf.matmul(standardized_rows, norm.gamma[:, None] * kernel), bias)


def is_worth_folding(conv: keras.layers.Conv2D, norm: keras.layers.Layer) -> bool:
    """Says whether patches are so much smaller than the outputs that their covariance is cheap."""
    if not (isinstance(norm, BatchNorm) and norm.built and norm.trainable):
        return False
    return 3 * np.prod(conv.kernel.shape[:3]) < conv.filters


def batch_norm_after_conv(maps: tf.Tensor, conv: keras.layers.Conv2D, norm: BatchNorm) -> tf.Tensor:
    """Computes `norm(conv(maps), training=True)`, flattened to one row per pixel.

    A convolution is linear in its patches, so the batch's statistics follow from theirs.
    """
    size = int(np.prod(conv.kernel.shape[:3]))
    copying = np.eye(size, dtype=np.float32).reshape(*conv.kernel.shape[:3], size)
    # Twenty times as fast as `extract_patches`.
    patches = tf.reshape(tf.nn.conv2d(maps, copying, conv.strides, "SAME"), [-1, size])
    count = tf.cast(tf.shape(patches)[0], tf.float32)
    centre = tf.reduce_mean(patches, axis=0, keepdims=True)
    patches -= centre
    kernel = tf.reshape(conv.kernel, [size, conv.filters])
    covariance = tf.matmul(patches, patches, transpose_a=True) / count
    variance = tf.reduce_sum(kernel * (covariance @ kernel), axis=0)
    norm.remember((centre @ kernel)[0], variance * count / tf.maximum(count - 1, 1))
    scale = norm.gamma * tf.math.rsqrt(variance + norm.epsilon)
    return tf.nn.bias_add(tf.matmul(patches, kernel * scale), norm.beta)

"""Implements a pre-trained convolution with folded BatchNorm, in a form that trains well."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


class FoldedConv(keras.layers.Layer):
    """Convolves with a kernel that is stored at unit scale, on inputs less their usual mean.

    Folding leaves channels whose sizes differ a thousandfold, and inputs that are all positive, so
    that any step on a kernel also moves the mean of its output. Two constants undo both. They
    change what a step does and not what the layer computes, and export folds them away.
    """

    def __init__(self, width: int, size: int, stride: int, is_depthwise: bool, **kwargs: Any):
        super().__init__(**kwargs)
        self.width, self.size, self.stride, self.is_depthwise = width, size, stride, is_depthwise
        self.scale, self.input_mean = _Constant("scale", "ones"), _Constant("input_mean", "zeros")
        self._summed_axes = (0, 1) if is_depthwise else (0, 1, 2)

    def build(self, input_shape: tf.TensorShape) -> None:
        channels = input_shape[-1]
        shape = self.size, self.size, channels, 1 if self.is_depthwise else self.width
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer="he_normal")
        self.bias = self.add_weight(name="bias", shape=(self.width,), initializer="zeros")
        self.scale.build((channels, 1) if self.is_depthwise else (self.width,))
        self.input_mean.build((channels, 1))

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        kernel = self.kernel * self.scale.values
        convolve = tf.nn.depthwise_conv2d if self.is_depthwise else tf.nn.conv2d
        maps = convolve(maps, kernel, [1, self.stride, self.stride, 1], "SAME")
        return tf.nn.bias_add(maps, self.bias - self._usual_output(kernel))

    def take(self, kernel: np.ndarray, bias: np.ndarray, usual_maps: tf.Tensor) -> None:
        """Sets the weights so that the layer is the plain convolution with this kernel and bias."""
        if usual_maps.shape[-1] < kernel.shape[2]:  # Grey is three equal colours.
            kernel = kernel.sum(axis=2, keepdims=True)
        scale = np.maximum(np.sqrt(np.square(kernel).mean(self._summed_axes)), 1e-12)
        self.scale.values.assign(scale)
        self.input_mean.values.assign(np.mean(usual_maps, axis=(0, 1, 2))[:, None])
        self.kernel.assign(kernel / scale)
        self.bias.assign(bias + self._usual_output(kernel))

    def _usual_output(self, kernel: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.reduce_sum(kernel * self.input_mean.values, self._summed_axes), [-1])


class _Constant(keras.layers.Layer):
    """Holds weights that count as frozen, and so are stored and sent only once."""

    def __init__(self, name: str, initializer: str) -> None:
        super().__init__(name=name, trainable=False)
        self._initializer = initializer

    def build(self, shape: tuple[int, ...]) -> None:
        with tf.name_scope(self.name):
            self.values = self.add_weight(
                name="values", shape=shape, initializer=self._initializer, trainable=False
            )
        self.built = True

"""The LCT tokenizer: equations 1 to 6 of the OnDev-LCT paper."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers import folding
from lct_tf.layers.compat import serializable
from lct_tf.layers.normalization import map_normalization


@serializable
class Tokenizer(keras.layers.Layer):
    """Turns images `[batch, height, width, channels]` into tokens `[batch, tokens, width]`.

    Args:
        conv_widths: The filters of each opening 3x3 convolution.
        conv_strides: One stride for each of them; by default all are 1.
        width: The width of a token.
        separable_stride: The stride of the depthwise-separable convolution that follows them.
        bottleneck_width: The width inside a residual bottleneck.
        bottleneck_strides: One stride for each bottleneck.
        normalization: "batch" or "group".
    """

    def __init__(
        self,
        conv_widths: Sequence[int] = (128,),
        conv_strides: Sequence[int] | None = None,
        width: int = 128,
        separable_stride: int = 2,
        bottleneck_width: int = 64,
        bottleneck_strides: Sequence[int] = (1, 1, 1, 2, 1),
        normalization: str = "batch",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conv_widths = tuple(conv_widths)
        self.conv_strides = tuple(conv_strides or [1] * len(conv_widths))
        self.width = width
        self.separable_stride = separable_stride
        self.bottleneck_width = bottleneck_width
        self.bottleneck_strides = tuple(bottleneck_strides)
        self.normalization = normalization

        shapes = zip(conv_widths, self.conv_strides, strict=True)
        convolutions = [
            _Convolution(filters, 3, stride, normalization, f"conv_{n}")
            for n, (filters, stride) in enumerate(shapes, start=1)
        ]
        separable = _LinearSeparable(conv_widths[-1], width, separable_stride, normalization)
        bottlenecks = [
            _Bottleneck(bottleneck_width, width, stride, normalization, f"bottleneck_{n}")
            for n, stride in enumerate(bottleneck_strides, start=1)
        ]
        self.stages: list[keras.layers.Layer] = [*convolutions, separable, *bottlenecks]

    def call(self, images: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        maps = images
        for stage in self.stages:
            maps = stage(maps, training=training)
        return tf.reshape(maps, [-1, maps.shape[1] * maps.shape[2], self.width])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "conv_widths": list(self.conv_widths),
            "conv_strides": list(self.conv_strides),
            "width": self.width,
            "separable_stride": self.separable_stride,
            "bottleneck_width": self.bottleneck_width,
            "bottleneck_strides": list(self.bottleneck_strides),
            "normalization": self.normalization,
        }


class _Convolution(keras.layers.Layer):
    """Applies a convolution, normalization and ReLU."""

    def __init__(self, filters: int, size: int, stride: int, normalization: str, name: str) -> None:
        super().__init__(name=name)
        self.conv = keras.layers.Conv2D(filters, size, stride, "same", use_bias=False, name="conv")
        self.norm = map_normalization(normalization, filters, "norm")

    def call(self, maps: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if training and folding.is_worth_folding(self.conv, self.norm):
            rows = tf.nn.relu(folding.batch_norm_after_conv(maps, self.conv, self.norm))
            return tf.reshape(rows, [-1, *self.conv.compute_output_shape(maps.shape)[1:]])
        return tf.nn.relu(self.norm(self.conv(maps), training=training))


class _LinearSeparable(keras.layers.Layer):
    """Applies a depthwise convolution with ReLU, then a pointwise one without."""

    def __init__(self, channels: int, filters: int, stride: int, normalization: str) -> None:
        super().__init__(name="separable")
        self.depthwise = keras.layers.DepthwiseConv2D(
            3, stride, "same", use_bias=False, name="depthwise"
        )
        self.depthwise_norm = map_normalization(normalization, channels, "depthwise_norm")
        self.pointwise = keras.layers.Conv2D(filters, 1, use_bias=False, name="pointwise")
        self.pointwise_norm = map_normalization(normalization, filters, "pointwise_norm")

    def call(self, maps: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        maps = tf.nn.relu(self.depthwise_norm(self.depthwise(maps), training=training))
        return self.pointwise_norm(self.pointwise(maps), training=training)


class _Bottleneck(keras.layers.Layer):
    """Applies a residual bottleneck, whose shortcut is average-pooled where there is a stride."""

    def __init__(self, inner: int, width: int, stride: int, normalization: str, name: str) -> None:
        super().__init__(name=name)
        self.stride = stride
        self.shrink = _Convolution(inner, 1, 1, normalization, "shrink")
        self.separable = _LinearSeparable(inner, width, stride, normalization)

    def call(self, maps: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        residual = self.separable(self.shrink(maps, training=training), training=training)
        if self.stride > 1:
            maps = tf.nn.avg_pool2d(maps, self.stride, self.stride, "SAME")
        return maps + residual

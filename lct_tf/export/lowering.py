"""Lowers TensorFlow operations that LiteRT lacks or runs slowly to ones that it runs well.

These are rules for `replay`, and need static shapes.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from lct_tf.models.rewriting import Rule, copied

_STEEP = 1e30  # Turns a comparison into arithmetic, which stays inside XNNPACK.
# Abramowitz and Stegun's approximation 7.1.26 of erf, good to 1.5e-7.
_ERF_SLOPE = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


class _Window:
    """Describes how a convolution or pooling window of `size` slides over maps of `shape`."""

    def __init__(self, op: tf.Operation, shape: Sequence[int], size: Sequence[int]) -> None:
        dilations = op.get_attr("dilations") if "dilations" in op.node_def.attr else [1]
        if max(dilations) > 1 or op.get_attr("padding") == b"EXPLICIT":
            raise NotImplementedError(f"{op.type} with dilation or explicit padding")
        self.sides, self.size = np.array(shape[1:3]), np.array(size[:2])
        self.strides = np.array(op.get_attr("strides")[1:3])
        is_same = op.get_attr("padding") == b"SAME"
        self.places = -(-(self.sides if is_same else self.sides - self.size + 1) // self.strides)
        self.padding = np.maximum((self.places - 1) * self.strides + self.size - self.sides, 0)

    def padded(self, maps: tf.Tensor) -> tf.Tensor:
        return _padded(maps, self.padding // 2, self.padding - self.padding // 2)

    def spread(self, gradient: tf.Tensor) -> tf.Tensor:
        """Dilates and pads the gradient with zeros, for convolving with the flipped kernel."""
        batch, height, width, channels = gradient.shape
        down, right = self.strides
        if down * right > 1:
            pixels = tf.pad(_rows(gradient), [[0, 0], [0, (right - 1) * channels]])
            lines = tf.reshape(pixels, [batch * height, -1])
            lines = tf.pad(lines, [[0, 0], [0, (down - 1) * lines.shape[1]]])
            gradient = tf.reshape(lines, [batch, height * down, width * right, channels])
        before = self.size - 1 - self.padding // 2
        after = self.sides + self.size - 1 - before - self.places * self.strides
        height, width = self.sides + self.size - 1
        return _padded(gradient, before, np.maximum(after, 0))[:, :height, :width]


def _patches(padded: tf.Tensor, size: np.ndarray, strides: Iterable[int]) -> tf.Tensor:
    """Extracts one row for each position of the window (im2col)."""
    down, right = strides
    height, width = np.array(padded.shape[1:3]) - size + 1
    slices = [
        padded[:, top : top + height : down, left : left + width : right]
        for top, left in np.ndindex(*size)
    ]
    return _rows(tf.concat(slices, axis=-1))


def _padded(maps: tf.Tensor, before: ArrayLike, after: ArrayLike) -> tf.Tensor:
    margins = [[0, 0], *np.stack([before, after], axis=1).tolist(), [0, 0]]
    return tf.pad(maps, margins) if np.any(margins) else maps


def _flipped(kernel: tf.Tensor) -> tf.Tensor:
    """Reverses along one axis. Given two, runtimes before 2.15 silently give a wrong result."""
    places = tf.reshape(kernel, [kernel.shape[0] * kernel.shape[1], -1])
    return tf.reshape(tf.reverse(places, [0]), kernel.shape)


def _rows(maps: tf.Tensor) -> tf.Tensor:
    return tf.reshape(maps, [-1, maps.shape[-1]])


def _column_sums(maps: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(_rows(maps), axis=0)


def _pooling(op: tf.Operation, shape: Sequence[int]) -> tuple[_Window, np.ndarray, np.ndarray]:
    """Returns the window, its kernel, and the factor that corrects for padding at each position."""
    window = _Window(op, shape, op.get_attr("ksize")[1:3])
    factors = []
    for axis, (size, side) in enumerate(zip(window.size, window.sides, strict=True)):
        start = np.arange(window.places[axis]) * window.strides[axis] - window.padding[axis] // 2
        factors.append(size / (np.minimum(start + size, side) - np.maximum(start, 0)))
    kernel = np.full([*window.size, shape[-1], 1], 1 / window.size.prod(), np.float32)
    return window, kernel, np.outer(*factors).astype(np.float32)[..., None]


def _average_pool(op: tf.Operation, maps: tf.Tensor) -> tf.Tensor:
    _, kernel, factors = _pooling(op, maps.shape)
    padding = op.get_attr("padding").decode()
    means = tf.nn.depthwise_conv2d(maps, kernel, op.get_attr("strides"), padding)
    return means * factors if factors.max() > 1 else means


def _average_pool_gradient(op: tf.Operation, _: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    window, kernel, factors = _pooling(op, op.outputs[0].shape)
    return tf.nn.depthwise_conv2d(window.spread(gradient * factors), kernel, [1] * 4, "VALID")


def _conv(op: tf.Operation, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Convolves by a matrix product, for which XNNPACK allows changing weights."""
    if _is_constant(kernel):  # LiteRT's own convolution is then the faster.
        return copied(op, maps, kernel)[0]
    window = _Window(op, maps.shape, kernel.shape)
    patches = _patches(window.padded(maps), window.size, window.strides)
    return tf.reshape(patches @ _rows(kernel), op.outputs[0].shape)


def _is_constant(tensor: tf.Tensor) -> bool:
    inputs = tensor.op.inputs
    return all(map(_is_constant, inputs)) if inputs else tensor.op.type == "Const"


def _conv_kernel_gradient(
    op: tf.Operation, maps: tf.Tensor, _: tf.Tensor, gradient: tf.Tensor
) -> tf.Tensor:
    window = _Window(op, maps.shape, op.outputs[0].shape)
    patches = _patches(window.padded(maps), window.size, window.strides)
    return tf.reshape(tf.matmul(patches, _rows(gradient), True), op.outputs[0].shape)


def _conv_input_gradient(
    op: tf.Operation, _: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor
) -> tf.Tensor:
    window = _Window(op, op.outputs[0].shape, kernel.shape)
    patches = _patches(window.spread(gradient), window.size, (1, 1))
    flipped = tf.transpose(_flipped(kernel), [0, 1, 3, 2])
    return tf.reshape(patches @ _rows(flipped), op.outputs[0].shape)


def _depthwise_kernel_gradient(
    op: tf.Operation, maps: tf.Tensor, _: tf.Tensor, gradient: tf.Tensor
) -> tf.Tensor:
    """Convolves the vertically stacked images depthwise, with their gradients as the kernel."""
    if op.outputs[0].shape[-1] > 1:
        raise NotImplementedError(f"{op.type} with a depth multiplier")
    window = _Window(op, maps.shape, op.outputs[0].shape)
    maps, (batch, *_, channels) = window.padded(maps), maps.shape
    lines = -(-maps.shape[1] // window.strides[0])  # The kernel's rows for each image.
    maps = _padded(maps, [0, 0], [lines * window.strides[0] - maps.shape[1], 0])
    spare = lines - gradient.shape[1]
    kernel = _padded(gradient, [0, 0], [spare, 0])
    sums = tf.raw_ops.DepthwiseConv2dNative(
        input=tf.reshape(maps, [1, -1, maps.shape[2], channels]),
        filter=tf.reshape(kernel, [batch * lines, -1, channels, 1])[: batch * lines - spare],
        strides=[1] * 4,
        padding="VALID",
        dilations=op.get_attr("strides"),
    )
    return tf.reshape(sums[:, : window.size[0], : window.size[1]], op.outputs[0].shape)


def _depthwise_input_gradient(
    op: tf.Operation, _: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor
) -> tf.Tensor:
    spread = _Window(op, op.outputs[0].shape, kernel.shape).spread(gradient)
    return tf.nn.depthwise_conv2d(spread, _flipped(kernel), [1] * 4, "VALID")


def _batch_norm(
    op: tf.Operation, maps: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, *moving: tf.Tensor
) -> list[tf.Tensor]:
    """Computes fused BatchNorm. The fourth and fifth outputs carry what the gradient needs."""
    if op.get_attr("data_format") != b"NHWC":
        raise NotImplementedError(f"{op.type} with channels first")
    count = _rows(maps).shape[0]
    if op.get_attr("is_training"):
        mean = _column_sums(maps) / count
        centred = maps - mean
        variance = _column_sums(centred * centred) / count
        share, kept = op.get_attr("exponential_avg_factor"), moving
        moving = mean, variance * (count / max(count - 1, 1))
        if share < 1:
            moving = tuple(old + share * (new - old) for old, new in zip(kept, moving, strict=True))
    else:
        centred, variance = maps - moving[0], moving[1]
    inverse = tf.math.rsqrt(variance + op.get_attr("epsilon"))
    return [centred * (gamma * inverse) + beta, *moving, centred, inverse, inverse]


def _batch_norm_gradient(
    op: tf.Operation,
    gradient: tf.Tensor,
    maps: tf.Tensor,
    gamma: tf.Tensor,
    centred: tf.Tensor,
    inverse: tf.Tensor,
    _: tf.Tensor,
) -> list[tf.Tensor]:
    if not op.get_attr("is_training"):
        raise NotImplementedError(f"{op.type} of a frozen layer")
    count = _rows(maps).shape[0]
    of_beta, of_gamma = _column_sums(gradient), _column_sums(gradient * centred) * inverse
    explained = centred * (of_gamma * inverse / count) + of_beta / count
    return [(gradient - explained) * (gamma * inverse), of_gamma, of_beta]


def _slice_gradient(op: tf.Operation, *inputs: tf.Tensor) -> tf.Tensor:
    """Computes the gradient of a slice that only adds or drops axes, such as `x[:, None]`."""
    shape, strides = op.outputs[0].shape, tf.get_static_value(inputs[3])
    if shape.num_elements() != inputs[4].shape.num_elements() or min(strides) < 0:
        raise NotImplementedError(op.type)
    return tf.reshape(inputs[4], shape)


def _warp(op: tf.Operation, maps: tf.Tensor, transforms: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    """Computes augmentation's affine transform, which is bilinear and repeats the edges."""
    count, height, width, channels = maps.shape
    rows, columns = np.indices((height, width), np.float32).reshape(2, 1, -1)
    pixels, starts = _rows(maps), np.arange(count, dtype=np.int32)[:, None] * height * width

    def neighbours(first: int, length: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
        across, down, offset = (transforms[:, n : n + 1] for n in range(first, first + 3))
        place = tf.clip_by_value(across * columns + down * rows + offset, 0, length - 1)
        below = tf.floor(place)
        above, share = tf.minimum(below + 1, length - 1), place - below
        return [(tf.cast(below, tf.int32), 1 - share), (tf.cast(above, tf.int32), share)]

    terms = (
        tf.gather(pixels, starts + y * width + x) * (of_y * of_x)[..., None]
        for y, of_y in neighbours(3, height)
        for x, of_x in neighbours(0, width)
    )
    return tf.reshape(functools.reduce(tf.add, terms), [count, height, width, channels])


def _is_positive(values: tf.Tensor) -> tf.Tensor:
    """Returns 1 where a value is positive and 0 where it is zero. None may be negative."""
    return tf.minimum(values * _STEEP, 1)


def _erf(_: tf.Operation, values: tf.Tensor) -> tf.Tensor:
    fraction = 1 / (1 + _ERF_SLOPE * tf.abs(values))
    series = 0.0
    for term in _ERF_TERMS:
        series = (series + term) * fraction
    sign = tf.maximum(tf.minimum(values * _STEEP, 1), -1)
    return sign * (1 - series * tf.exp(-values * values))


# XNNPACK has no int8 average pool.
FOR_INFERENCE: dict[str, Rule] = {"AvgPool": _average_pool}

FOR_TRAINING: dict[str, Rule] = {
    "AddN": lambda op, *terms: functools.reduce(tf.add, terms),
    "AvgPoolGrad": _average_pool_gradient,
    "BiasAddGrad": lambda op, gradient: _column_sums(gradient),
    "Conv2D": _conv,
    "Conv2DBackpropFilter": _conv_kernel_gradient,
    "Conv2DBackpropInput": _conv_input_gradient,
    "DepthwiseConv2dNativeBackpropFilter": _depthwise_kernel_gradient,
    "DepthwiseConv2dNativeBackpropInput": _depthwise_input_gradient,
    "Erf": _erf,
    "Erfc": lambda op, values: 1 - _erf(op, values),
    "FusedBatchNormV3": _batch_norm,
    "FusedBatchNormGradV3": _batch_norm_gradient,
    "ImageProjectiveTransformV3": _warp,
    "ReluGrad": lambda op, gradient, outputs: gradient * _is_positive(outputs),
    "Relu6Grad": lambda op, gradient, outputs: gradient * _is_positive(outputs * (6 - outputs)),
    "StridedSliceGrad": _slice_gradient,
}

"""Keeps operators in float where int8 would change the model's answers.

Two kinds fall back. One is the first layers, as many as the export's check calls for. The other is
operators on a faint tensor: after few steps of training, BatchNorm's moving statistics are still
far from the data's, and later tensors are large constants plus a signal below one int8 step.
"""

import math
from collections.abc import Collection

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema

from lct_tf.data.drawing import made_up_picture
from lct_tf.export import flatbuffer
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.ranges import Ranges, channel_means

_LEAST_STEPS = 4  # The fewest int8 steps that a tensor's deviation over images must span.
_PICTURES = 16
_OUTPUT_AXES = {  # The output axis of each operator's kernel.
    schema.BuiltinOperator.FULLY_CONNECTED: 0,
    schema.BuiltinOperator.CONV_2D: 0,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D: 3,
}


def operators(
    model: schema.ModelT, ranges: Ranges, first_share: float, aside: Collection[int]
) -> list[schema.OperatorT]:
    """Returns the operators to keep in float: the first layers, and those on faint tensors.

    The operators that write the tensors `aside` are in float already, and are not counted.
    """
    [graph] = model.subgraphs
    own = [each for each in graph.operators if each.outputs[0] not in aside]
    layers = [each for kind in _OUTPUT_AXES for each in flatbuffer.operators(model, kind, graph)]
    starts = [n for n, each in enumerate(own) if each in layers]
    end = [0, *starts[1:], len(own)][math.ceil(first_share * max(len(starts), 1))]
    faint = {
        index
        for index, (low, high, *spread) in ranges.items()
        if spread and spread[0] < _LEAST_STEPS * (max(high, 0) - min(low, 0)) / 255
    }
    return [each for n, each in enumerate(own) if n < end or faint & {*each.inputs, *each.outputs}]


def with_int8_kernels(content: bytes, float_model: bytes, outputs: Collection[str]) -> bytes:
    """Stores in int8 the kernels of the float operators whose outputs have these names."""
    if not outputs:
        return content
    model, means = flatbuffer.unpacked(content), _input_means(float_model)
    [graph] = model.subgraphs
    for kind, axis in _OUTPUT_AXES.items():
        for operator in flatbuffer.operators(model, kind, graph):
            if (name := graph.tensors[operator.outputs[0]].name.decode()) in means.keys() & outputs:
                _round_kernel(model, operator, axis, means[name])
    return flatbuffer.packed(model)


def _round_kernel(
    model: schema.ModelT, operator: schema.OperatorT, axis: int, input_means: np.ndarray
) -> None:
    """Quantizes a kernel, with bias correction (Nagel et al.: "Data-Free Quantization")."""
    tensors, (_, kernel_index, bias_index) = model.subgraphs[0].tensors, operator.inputs
    kernel = flatbuffer.constant(model, tensors[kernel_index])
    if kernel is None or kernel.shape[-1] != len(input_means):  # Shared, or in groups.
        return
    others = tuple(n for n in range(kernel.ndim) if n != axis)
    scales = np.maximum(np.abs(kernel).max(axis=others, keepdims=True), 1e-20) / 127
    steps = np.rint(kernel / scales).astype(np.int8)
    bias = flatbuffer.constant(model, tensors[bias_index]) if bias_index >= 0 else 0
    if bias is not None:
        bias = bias + np.sum((kernel - steps * scales) * input_means, axis=others)
        corrected = flatbuffer.add_constant(model, bias.astype(np.float32))
        operator.inputs = [*operator.inputs[:2], corrected]
    flatbuffer.store_in_int8(model, kernel_index, steps, scales.ravel(), axis)


def _input_means(float_model: bytes) -> dict[str, np.ndarray]:
    """Returns each operator's mean input on made-up pictures, by the name of its output."""
    [graph] = flatbuffer.unpacked(float_model).subgraphs
    random, size = np.random.RandomState(0), PhoneModel(float_model).image_size
    pictures = np.stack([made_up_picture(random, size) for _ in range(_PICTURES)])
    means = channel_means(float_model, pictures)
    return {
        graph.tensors[each.outputs[0]].name.decode(): means[each.inputs[0]]
        for each in graph.operators
        if each.inputs[0] in means
    }

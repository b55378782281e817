"""Counts a model's parameters, and its multiply-accumulates (MACs) for one image."""

import math

import keras
import tensorflow as tf


def count_parameters(model: keras.Model) -> int:
    """Counts all weights, including BatchNorm's moving statistics."""
    return int(model.count_params())


def count_macs(model: keras.Model) -> int:
    """Counts convolutions and matrix products, attention's among them, in the traced graph."""
    infer = tf.function(lambda image: model(image, training=False), autograph=False)
    graph = infer.get_concrete_function(tf.TensorSpec([1, *model.input_shape[1:]])).graph
    return sum(_macs(operation) for operation in graph.get_operations())


def _macs(operation: tf.Operation) -> int:
    if operation.type == "Conv2D":
        per_output = math.prod(operation.inputs[1].shape[:3])
    elif operation.type == "DepthwiseConv2dNative":
        per_output = math.prod(operation.inputs[1].shape[:2])
    elif operation.type == "MatMul":
        per_output = operation.inputs[0].shape[-2 if operation.get_attr("transpose_a") else -1]
    elif operation.type.startswith("BatchMatMul"):
        per_output = operation.inputs[0].shape[-2 if operation.get_attr("adj_x") else -1]
    else:
        return 0
    return int(per_output * math.prod(operation.outputs[0].shape))

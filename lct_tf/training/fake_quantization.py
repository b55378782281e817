"""Quantization-aware training: the forward pass rounds as the exported model will."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from lct_tf.errors import InputError
from lct_tf.models.rewriting import Rule, copied, replay


def quantized_call(
    model: keras.Model,
    bits: int,
    images: tf.Tensor,
    training: bool,
    more_rules: Mapping[str, Rule] | None = None,
) -> tf.Tensor:
    """Computes logits with fake-quantized inputs and kernels in convolutions and dense layers.

    An input's range is the batch's own, so no range is stored or leaves the client.
    """

    def round_operands(op: tf.Operation, inputs: tf.Tensor, kernel: tf.Tensor) -> list[tf.Tensor]:
        is_product = op.type == "MatMul"
        if is_product and "BiasAdd" not in (user.type for user in op.outputs[0].consumers()):
            return copied(op, inputs, kernel)
        shared_axes = {"Conv2D": [0, 1, 2], "DepthwiseConv2dNative": [0, 1]}.get(op.type)
        return copied(op, rounded_input(inputs, bits), rounded_kernel(kernel, bits, shared_axes))

    rules: dict[str, Rule] = dict.fromkeys(
        ["Conv2D", "DepthwiseConv2dNative", "MatMul"], round_operands
    )
    rules |= more_rules or {}
    plain = tf.function(lambda batch: model(batch, training=training), autograph=False)
    traced = plain.get_concrete_function(tf.TensorSpec(images.shape))
    try:  # As a function of its own, which the tape can differentiate.
        return tf.function(lambda x: replay(traced, [x], rules)[-1], autograph=False)(images)
    except NotImplementedError as error:
        raise InputError(f"Rounding cannot follow this model's {error} operation.") from error


def rounded_input(values: tf.Tensor, bits: int) -> tf.Tensor:
    low, high = tf.minimum(tf.reduce_min(values), 0), tf.maximum(tf.reduce_max(values), 0)
    return _rounded(values, (high - low) / (2**bits - 1))


def rounded_kernel(kernel: tf.Tensor, bits: int, shared_axes: list[int] | None) -> tf.Tensor:
    reach = tf.reduce_max(tf.abs(kernel), shared_axes, keepdims=True)
    return _rounded(kernel, reach / (2 ** (bits - 1) - 1))


def _rounded(values: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """Rounds to multiples of `step`, with the straight-through estimator as the gradient."""
    nearest = tf.round(values * tf.math.reciprocal_no_nan(step)) * step
    return values + tf.stop_gradient(nearest - values)

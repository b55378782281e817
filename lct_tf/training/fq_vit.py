"""Simulates FQ-ViT's LayerNorm and softmax in float, since TFLite has no such kernels.

Lin, Zhang, Sun, Li and Zhou: "FQ-ViT: Post-Training Quantization for Fully Quantized Vision
Transformer", 2022. These are rules for `replay`.
"""

import math

import tensorflow as tf

from lct_tf.layers.normalization import FLOAT_SCOPE
from lct_tf.models.rewriting import Rule, copied

_FACTORS = 4  # Each channel chooses among this many powers of two.
_SOFTMAX_LEVELS = 16


def power_of_two_rounded(rows: tf.Tensor) -> tf.Tensor:
    """Quantizes to 8 bits, with the power-of-two factor that minimizes each channel's error."""
    low, high = tf.minimum(tf.reduce_min(rows), 0), tf.maximum(tf.reduce_max(rows), 0)
    widest = tf.maximum(high - low, 1e-12) / 255
    zero = tf.round(-low / widest)
    steps = widest / 2 ** tf.range(_FACTORS, dtype=rows.dtype)[:, None, None]
    candidates = (tf.clip_by_value(tf.round(rows / steps) + zero, 0, 255) - zero) * steps
    best = tf.argmin(tf.reduce_sum(tf.square(candidates - rows), axis=1))
    return tf.reduce_sum(candidates * tf.one_hot(best, _FACTORS, axis=0)[:, None], axis=0)


def log_int_softmax(scores: tf.Tensor) -> tf.Tensor:
    """Computes Log-Int-Softmax: a polynomial exponential, then 4-bit log2 quantization."""
    below = scores - tf.reduce_max(scores, axis=-1, keepdims=True)
    halvings = tf.floor(-below / math.log(2))
    rest = below + halvings * math.log(2)
    powers = (0.3585 * tf.square(rest + 1.353) + 0.344) * 2**-halvings
    shifts = tf.round(tf.math.log(tf.reduce_sum(powers, -1, True) / powers) / math.log(2))
    return tf.where(shifts < _SOFTMAX_LEVELS, 2**-shifts, 0)


def _into_layer_norm(op: tf.Operation, values: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
    enters = FLOAT_SCOPE in op.name and FLOAT_SCOPE not in op.inputs[0].name
    is_rows = values.shape.rank == 2
    return copied(op, power_of_two_rounded(values) if enters and is_rows else values, *others)


FQ_VIT: dict[str, Rule] = {
    "Mean": _into_layer_norm,
    "Sub": _into_layer_norm,
    "Softmax": lambda op, scores: log_int_softmax(scores),
}

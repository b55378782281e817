"""Converts a Keras model to float TFLite, which the other formats are made from."""

import re
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert import ConverterError
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from lct_tf.errors import InputError
from lct_tf.export import lowering
from lct_tf.export.rule import LUMA, outputs, views_of
from lct_tf.models.network import inferred
from lct_tf.models.rewriting import replay
from lct_tf.trees import Arrays


def to_float_model(
    model: keras.Model, halves_weights: bool = False, rule: Arrays | None = None
) -> bytes:
    """Converts the model to a TFLite file from one float RGB image to the outputs of its `rule`."""
    _, height, width, _ = model.input_shape
    image = tf.TensorSpec([1, height, width, 3])

    @tf.function(autograph=False)
    def classify(rgb: tf.Tensor) -> list[tf.Tensor]:
        *features, logits = inferred(model, as_input_of(model, rgb))
        views = views_of(rgb, features, is_grey_model=model.input_shape[-1] == 1)
        return list(outputs(rule or {}, logits, views).values())

    traced = convert_variables_to_constants_v2(classify.get_concrete_function(image))
    try:
        lowered = tf.function(
            lambda rgb: replay(traced, [rgb], lowering.FOR_INFERENCE), autograph=False
        ).get_concrete_function(image)
    except NotImplementedError:  # A loop or a branch, which the converter may still manage.
        lowered = traced
    converter = tf.lite.TFLiteConverter.from_concrete_functions([lowered])
    if halves_weights:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    return converted(converter, "exported")


def as_input_of(model: keras.Model, rgb: tf.Tensor) -> tf.Tensor:
    """Converts RGB to the model's channels. Exports take RGB, as MediaPipe refuses one channel."""
    rgb = tf.cast(rgb, tf.float32)
    if model.input_shape[-1] == 3:
        return rgb
    return tf.nn.conv2d(rgb, np.array(LUMA, np.float32).reshape(1, 1, 3, 1), 1, "VALID")


def converted(converter: tf.lite.TFLiteConverter, purpose: str) -> bytes:
    try:
        return converter.convert()
    except ConverterError as error:
        listed = re.findall("(?:TF Select|Custom) ops: (.+)", str(error))
        raise refusal(purpose, list(dict.fromkeys(listed))) from error


def refusal(purpose: str, operations: Sequence[str]) -> InputError:
    cause = f"has no builtin form of {', '.join(operations)}" if operations else "refuses its graph"
    return InputError(f"This model cannot be {purpose}: LiteRT {cause}.")

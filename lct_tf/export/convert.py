"""From a Keras model to int8 TFLite."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from lct_tf.data.pixels import to_rgb

_LUMA = (0.299, 0.587, 0.114)


def convert_to_int8(model: keras.Model, calibration_images: np.ndarray) -> bytes:
    """A model from one uint8 RGB image to float32 probabilities."""
    _, height, width, channels = model.input_shape

    @tf.function(input_signature=[tf.TensorSpec([1, height, width, 3])], autograph=False)
    def classify(image: tf.Tensor) -> tf.Tensor:
        if channels == 1:  # MediaPipe refuses a model with one input channel.
            image = tf.nn.conv2d(image, tf.reshape(_LUMA, [1, 1, 3, 1]), 1, "VALID")
        return tf.nn.softmax(model(image, training=False))

    def examples() -> Iterator[list[np.ndarray]]:
        # One image that spans 0-255 pins the input's scale to 1, however dim the data is.
        spanning = to_rgb(calibration_images[0]).copy()
        spanning[0, 0], spanning[-1, -1] = 0, 255
        for image in [spanning, *calibration_images]:
            yield [to_rgb(image)[None].astype(np.float32)]

    frozen = convert_variables_to_constants_v2(classify.get_concrete_function())
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = examples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    return _without_inner_names(converter.convert())


def _without_inner_names(content: bytes) -> bytes:
    """The converter's long tensor names would take a tenth of the file."""
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(content))
    [graph] = model.subgraphs
    for number, tensor in enumerate(graph.tensors):
        tensor.name = str(number)
    graph.tensors[graph.inputs[0]].name = "image"
    graph.tensors[graph.outputs[0]].name = "probabilities"
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

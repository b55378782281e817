"""Applies post-training int8 quantization to a float TFLite model, given activation ranges."""

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert import mlir_quantize

from lct_tf.errors import InputError
from lct_tf.export import flatbuffer, float_fallback
from lct_tf.export.checks import FALLBACKS
from lct_tf.export.ranges import Ranges, rule_tensors
from lct_tf.layers.normalization import FLOAT_SCOPE

# In int8 these fall out of XNNPACK, and the model becomes slower than its float form.
_FLOAT_OPERATORS = ["SOFTMAX", "BATCH_MATMUL", "GELU", "RSQRT", "SQUARED_DIFFERENCE"]
_LARGEST_FLOAT_HEAD = 4096  # A last layer with more weights than this is quantized.


def to_int8(float_model: bytes, ranges: Ranges, fallback: int = 0) -> bytes:
    """Quantizes convolutions and dense layers, but for those that one of `FALLBACKS` spares.

    Normalization and attention always stay in float.
    """
    first_share, rounds_kernels = FALLBACKS[fallback]
    model = _with_ranges(float_model, ranges)
    [graph] = model.subgraphs
    for index in rule_tensors(float_model):
        graph.tensors[index].name = f"{FLOAT_SCOPE}/rule_{index}".encode()
    names = [tensor.name.decode() for tensor in graph.tensors]
    kept = [name for name in names if FLOAT_SCOPE in name]
    # Logits can span hundreds, and 256 steps of that would blur the probabilities.
    dense = flatbuffer.operators(model, schema.BuiltinOperator.FULLY_CONNECTED, graph)
    dense = [each for each in dense if names[each.outputs[0]] not in kept]
    if dense and np.prod(graph.tensors[dense[-1].inputs[1]].shape) <= _LARGEST_FLOAT_HEAD:
        kept.append(names[dense[-1].outputs[0]])
    aside = {n for n, name in enumerate(names) if FLOAT_SCOPE in name}
    in_float = float_fallback.operators(model, ranges, first_share, aside)
    spared = [names[each.outputs[0]] for each in in_float]
    content = mlir_quantize(
        flatbuffer.packed(model), denylisted_ops=_FLOAT_OPERATORS, denylisted_nodes=kept + spared
    )
    rounded = set(spared) - set(kept) if rounds_kernels else set()
    return float_fallback.with_int8_kernels(content, float_model, rounded)


def to_integer_only(float_model: bytes, ranges: Ranges, outputs: int = 1) -> bytes:
    """Applies full-integer quantization, with uint8 in and out, and keeps so many outputs."""
    calibrated = _with_ranges(float_model, ranges)
    calibrated.subgraphs[0].outputs = calibrated.subgraphs[0].outputs[:outputs]
    model = flatbuffer.unpacked(mlir_quantize(flatbuffer.packed(calibrated)))
    [graph] = model.subgraphs
    # The operators at both ends convert from and to float; they are made to requantize instead.
    for last in (each for each in graph.operators if each.outputs[0] in graph.outputs):
        last.opcodeIndex = graph.operators[0].opcodeIndex
        flatbuffer.make_uint8(graph.tensors[last.outputs[0]], 1 / 256)
    flatbuffer.make_uint8(graph.tensors[graph.inputs[0]], 1.0)
    for tensor in graph.tensors:
        if tensor.type == schema.TensorType.FLOAT32:
            name = tensor.name.decode().split(";")[0]
            raise InputError(f"This model has no integer-only form: {name} stays in float.")
    return flatbuffer.packed(model)


def _with_ranges(float_model: bytes, ranges: Ranges) -> schema.ModelT:
    model = flatbuffer.unpacked(float_model)
    for index, (low, high, *_) in ranges.items():
        tensor = model.subgraphs[0].tensors[index]
        parameters = tensor.quantization = schema.QuantizationParametersT()
        parameters.min, parameters.max = [min(low, 0)], [max(high, 1e-6)]
    return model

"""Edits the FlatBuffer of a converted TFLite file."""

import copy
from collections.abc import Sequence

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from lct_tf.export import metadata
from lct_tf.export.interpreter import IMAGE, INFER, PROBABILITIES

_PER_CHANNEL_DEQUANTIZE = 5  # The DEQUANTIZE version that has a scale for each channel.


def unpacked(content: bytes) -> schema.ModelT:
    return flatbuffer_utils.convert_bytearray_to_object(bytearray(content))


def packed(model: schema.ModelT) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def operators(model: schema.ModelT, kind: int, graph: schema.SubGraphT) -> list[schema.OperatorT]:
    kinds = _kinds(model)
    return [each for each in graph.operators if kinds[each.opcodeIndex] == kind]


def finished(
    content: bytes, title: str, outputs: Sequence[str] = (PROBABILITIES,), description: str = ""
) -> bytes:
    """Gives the model a uint8 input, short tensor names, a signature and TFLite metadata."""
    model = unpacked(content)
    graph = model.subgraphs[0]
    if graph.tensors[graph.inputs[0]].type == schema.TensorType.FLOAT32:
        _take_bytes(model)
    shorten_names(model)
    _sign(model, outputs)

    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer = metadata.NAME, len(model.buffers)
    buffer.data = list(metadata.of_classifier(title, description, outputs))
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]
    return packed(model)


def with_activations(float_model: bytes, sizes: dict[int, int]) -> bytes:
    """Makes a model whose output, `activations`, joins the tensors of these indexes and sizes."""
    model = unpacked(float_model)
    graph, flat = model.subgraphs[0], add_constant(model, np.array([-1], np.int32))

    def add_vector(operation: str, inputs: list[int], size: int) -> int:
        graph.operators.append(_operator(model, operation, inputs, [len(graph.tensors)]))
        graph.tensors.append(tensor := schema.TensorT())
        tensor.shape = [size]
        return len(graph.tensors) - 1

    parts = [add_vector("RESHAPE", [index, flat], size) for index, size in sizes.items()]
    graph.outputs = [add_vector("CONCATENATION", parts, sum(sizes.values()))]
    graph.operators[-1].builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
    graph.operators[-1].builtinOptions = schema.ConcatenationOptionsT()
    _take_bytes(model)
    shorten_names(model)
    _sign(model, ["activations"])
    return packed(model)


def require_runtime(model: schema.ModelT, version: str) -> None:
    """Raises the lowest runtime that the file declares, unless the converter's is higher."""
    [entry] = (each for each in model.metadata if each.name == b"min_runtime_version")
    buffer = model.buffers[entry.buffer]
    versions = bytes(buffer.data).rstrip(b"\0").decode(), version
    lowest = max(filter(None, versions), key=lambda each: list(map(int, each.split("."))))
    buffer.data = np.frombuffer(lowest.encode().ljust(16, b"\0"), np.uint8)


def shorten_names(model: schema.ModelT) -> None:
    """Numbers the tensors, because the converter's names would take a tenth of the file."""
    for graph in model.subgraphs:
        for number, tensor in enumerate(graph.tensors):
            tensor.name = str(number)


def make_uint8(tensor: schema.TensorT, scale: float) -> None:
    tensor.type, tensor.quantization = schema.TensorType.UINT8, schema.QuantizationParametersT()
    tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [0]


def _sign(model: schema.ModelT, outputs: Sequence[str]) -> None:
    graph, signature = model.subgraphs[0], schema.SignatureDefT()
    signature.signatureKey = INFER
    signature.inputs = [_named(graph, graph.inputs[0], IMAGE)]
    signature.outputs = [_named(graph, *pair) for pair in zip(graph.outputs, outputs, strict=True)]
    model.signatureDefs = [signature]


def _named(graph: schema.SubGraphT, index: int, name: str) -> schema.TensorMapT:
    entry = schema.TensorMapT()
    entry.tensorIndex = index
    entry.name = graph.tensors[index].name = name
    return entry


def dense_layers_to_products(model: schema.ModelT) -> None:
    """Rewrites dense layers as matrix products, for which XNNPACK allows changing weights."""
    for graph in model.subgraphs:
        for dense in operators(model, schema.BuiltinOperator.FULLY_CONNECTED, graph):
            (rows, kernel, bias), [output] = dense.inputs, dense.outputs
            activation = dense.builtinOptions.fusedActivationFunction
            ranks = {len(graph.tensors[index].shape) for index in (rows, output)}
            if ranks != {2} or (activation and bias < 0):
                continue
            product = _operator(model, "BATCH_MATMUL", [rows, kernel], [output])
            product.builtinOptionsType = schema.BuiltinOptions.BatchMatMulOptions
            product.builtinOptions = schema.BatchMatMulOptionsT()
            product.builtinOptions.adjY = True
            steps = [product]
            if bias >= 0:
                product.outputs = [len(graph.tensors)]
                graph.tensors.append(copy.copy(graph.tensors[output]))
                adding = _operator(model, "ADD", [*product.outputs, bias], [output])
                adding.builtinOptionsType = schema.BuiltinOptions.AddOptions
                adding.builtinOptions = schema.AddOptionsT()
                adding.builtinOptions.fusedActivationFunction = activation
                steps.append(adding)
            place = graph.operators.index(dense)
            graph.operators[place : place + 1] = steps


def constant(model: schema.ModelT, tensor: schema.TensorT) -> np.ndarray | None:
    """Returns a float tensor's values, unless they are computed."""
    data = model.buffers[tensor.buffer].data
    if data is None or not len(data) or tensor.type != schema.TensorType.FLOAT32:
        return None
    return np.frombuffer(bytes(data), np.float32).reshape(tensor.shape)


def add_constant(model: schema.ModelT, values: np.ndarray) -> int:
    """Adds a tensor of these values, and returns its index."""
    tensor, buffer, tensors = schema.TensorT(), schema.BufferT(), model.subgraphs[0].tensors
    tensor.type = getattr(schema.TensorType, values.dtype.name.upper())
    tensor.shape, tensor.buffer = values.shape, len(model.buffers)
    buffer.data = np.frombuffer(values.tobytes(), np.uint8)
    model.buffers.append(buffer)
    tensors.append(tensor)
    return len(tensors) - 1


def store_in_int8(
    model: schema.ModelT, index: int, steps: np.ndarray, scales: np.ndarray, axis: int
) -> None:
    """Makes a float constant the product of int8 steps and a scale for each channel."""
    graph, stored = model.subgraphs[0], add_constant(model, steps)
    parameters = graph.tensors[stored].quantization = schema.QuantizationParametersT()
    parameters.scale, parameters.zeroPoint = scales.tolist(), [0] * len(scales)
    parameters.quantizedDimension = axis
    number, graph.tensors[index].buffer = graph.tensors[index].buffer, 0
    if all(tensor.buffer != number for tensor in graph.tensors):
        model.buffers[number].data = None
    graph.operators.insert(0, unpacking := _operator(model, "DEQUANTIZE", [stored], [index]))
    model.operatorCodes[unpacking.opcodeIndex].version = _PER_CHANNEL_DEQUANTIZE


def _take_bytes(model: schema.ModelT) -> None:
    graph, pixels = model.subgraphs[0], schema.TensorT()
    pixels.shape = graph.tensors[graph.inputs[0]].shape
    make_uint8(pixels, 1.0)
    graph.operators.insert(0, _operator(model, "DEQUANTIZE", [len(graph.tensors)], graph.inputs))
    graph.inputs = [len(graph.tensors)]
    graph.tensors.append(pixels)


def _operator(
    model: schema.ModelT, name: str, inputs: list[int], outputs: list[int]
) -> schema.OperatorT:
    kind, made = getattr(schema.BuiltinOperator, name), schema.OperatorT()
    if kind not in _kinds(model):
        model.operatorCodes.append(code := schema.OperatorCodeT())
        code.builtinCode = code.deprecatedBuiltinCode = kind
    made.opcodeIndex, made.inputs, made.outputs = _kinds(model).index(kind), inputs, outputs
    return made


def _kinds(model: schema.ModelT) -> list[int]:
    return [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]

"""Reads a pre-trained tokenizer out of a TFLite image classifier, such as Google's MobileNets."""

import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from lct_tf import files
from lct_tf.data.downloads import download
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.options import suggestion
from lct_tf.trees import Arrays

FAMILY = "lct_photos"
IMAGE_SIZE = 224  # Even a network that was trained on smaller images gives better features at it.

_ADDRESS = (
    "https://raw.githubusercontent.com/google-coral/test_data/"
    "104342d2d3480b3e66203073dac24f4e2dbb4c41/"
)
_CREDIT = "by Google, trained on ImageNet, under the Apache License 2.0"
_LARGEST_FILE = 10**8
_KINDS = schema.BuiltinOperator
_CONVOLUTIONS = _KINDS.CONV_2D, _KINDS.DEPTHWISE_CONV_2D
_POOLS = _KINDS.AVERAGE_POOL_2D, _KINDS.MEAN
_TYPES = {
    getattr(schema.TensorType, name.upper()): name for name in ("float32", "int32", "uint8", "int8")
}


class Published(NamedTuple):
    title: str
    file: str
    sha256: str


BACKBONES = {
    "tiny": Published(
        "MobileNetV1 at width 0.25",
        "mobilenet_v1_0.25_128_quant.tflite",
        "cb273c23ee76374b05b9583177e28aa19744858a7679c56a250e83d0333da785",
    ),
    "small": Published(
        "MobileNetV1 at width 0.5",
        "mobilenet_v1_0.5_160_quant.tflite",
        "3cc6d2ca460abd2e0f699a6d0d2550c6b61c6e3b0e27a3616e384ea74cb86f43",
    ),
    "medium": Published(
        "MobileNetV2",
        "mobilenet_v2_1.0_224_quant.tflite",
        "7aad0c74c5e3c06e5eb3c827e13304fdd68a83da6087d92ee169c24ff9fd4776",
    ),
}


class Convolution(NamedTuple):
    """The shape of one layer. BatchNorm is folded into its kernel and bias."""

    width: int
    size: int
    stride: int
    is_depthwise: bool
    has_relu6: bool
    shortcut: int = 0  # The input of this many layers, this one included, is added to its output.


class Backbone(NamedTuple):
    layers: list[Convolution]
    weights: list[Arrays]  # Each layer's kernel and bias.
    classifier: Arrays  # The original head, if it is a single layer after the pooling.
    credit: str

    def architecture(self) -> str:
        """Returns the architecture as JSON, which a run stores so as to open without the file."""
        described = {"family": FAMILY, "arguments": {"layers": self.layers}}
        return json.dumps(described | {"image_size": IMAGE_SIZE, "credit": self.credit})


def is_named(name: str) -> bool:
    return name in BACKBONES or name.lower().endswith(".tflite")


def is_published(architecture: str) -> bool:
    """Tells whether a run's backbone was one of `BACKBONES`, by name or as a copy."""
    return str(json.loads(architecture)["credit"]).endswith(_CREDIT)


def absolute(name: str) -> str:
    return name if name in BACKBONES else os.path.abspath(files.user_path(name))


def read_backbone(name: str) -> Backbone:
    """Reads a backbone by its key in `BACKBONES`, which is downloaded once, or by its path."""
    path = _downloaded(BACKBONES[name]) if name in BACKBONES else files.user_path(name)
    if not path.is_file():
        raise InputError(
            f"--backbone takes {', '.join(BACKBONES)} or a TFLite file, and there is no file "
            f"{name}.{suggestion(path.name, BACKBONES)}"
        )
    with reading(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than the 100 MB that a backbone may have.")
        content = path.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    known = (f"{each.title}, {_CREDIT}" for each in BACKBONES.values() if each.sha256 == digest)
    credit = next(known, f"{path.name}, whose licence is not known here (SHA-256 {digest})")
    try:
        if not schema.Model.ModelBufferHasIdentifier(content, 0):
            raise ValueError
        return Backbone(*_Reader(content).read(), credit)
    except _Unfit as error:
        raise InputError(f"{path} cannot be a backbone: {error}. See docs/recipes.md.") from None
    except (struct.error, ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {path}: it is no TFLite file, or is damaged.") from error


def _downloaded(published: Published) -> Path:
    try:
        return download(_ADDRESS + published.file, f"sha256:{published.sha256}")
    except InputError as error:
        raise InputError(f"{error} If you have a copy, give it as --backbone=FILE.") from error


class _Unfit(Exception):
    pass


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(content)
        self._graph = self._model.subgraphs[0]

    def read(self) -> tuple[list[Convolution], list[Arrays], Arrays]:
        """Follows the chain of convolutions from the input to the pooling."""
        layers: list[Convolution] = []
        weights, maps = [], [self._graph.inputs[0]]
        operators = iter(self._graph.operators)
        for operator in operators:
            kind, inputs = self._kind(operator), list(operator.inputs)
            if kind in _POOLS:
                break
            if kind in _CONVOLUTIONS and inputs[0] == maps[-1]:
                weights.append(self._weights(operator))
                layers.append(self._layer(operator, layers[-1].width if layers else 3))
                maps.append(operator.outputs[0])
            elif kind == _KINDS.ADD and maps[-1] in inputs and set(inputs) <= set(maps[1:]):
                reach = len(layers) - min(map(maps.index, inputs))
                if operator.builtinOptions.fusedActivationFunction or layers[-1].shortcut:
                    raise _Unfit("it has a shortcut that is no plain sum")
                layers[-1], maps[-1] = layers[-1]._replace(shortcut=reach), operator.outputs[0]
            elif kind == _KINDS.QUANTIZE and not layers:
                maps = [operator.outputs[0]]
            else:
                name = next((key for key, each in vars(_KINDS).items() if each == kind), kind)
                raise _Unfit(f"its operator {name} is no part of a MobileNetV1 or V2")
        if sum(each.stride > 1 for each in layers) < 2:
            raise _Unfit("it has fewer than two convolutions with a stride")
        last = next(operators, None)
        is_simple = last and self._kind(last) == _KINDS.CONV_2D
        return layers, weights, self._weights(last) if is_simple else {}

    def _layer(self, operator: Any, channels: int) -> Convolution:
        options, activations = operator.builtinOptions, schema.ActivationFunctionType
        filters, height, width, depth = map(int, self._graph.tensors[operator.inputs[1]].shape)
        is_depthwise = self._kind(operator) == _KINDS.DEPTHWISE_CONV_2D
        is_plain = (
            (height, options.strideH, channels) == (width, options.strideW, depth)
            and options.strideH in (1, 2)
            and options.dilationHFactor == options.dilationWFactor == 1
            and (options.padding == schema.Padding.SAME or height == 1)
            and options.fusedActivationFunction in (activations.NONE, activations.RELU6)
        )
        if not is_plain:
            raise _Unfit("its convolutions must be square, padded, with ReLU6 or nothing, on RGB")
        has_relu6 = options.fusedActivationFunction == activations.RELU6
        outputs = depth if is_depthwise else filters
        return Convolution(outputs, height, options.strideH, is_depthwise, has_relu6)

    def _weights(self, operator: Any) -> Arrays:
        kernel, bias = map(self._values, operator.inputs[1:])
        return {"kernel": np.ascontiguousarray(kernel.transpose(1, 2, 3, 0)), "bias": bias}

    def _values(self, index: int) -> np.ndarray:
        """Dequantizes a constant, which may have one scale or one for each channel."""
        tensor = self._graph.tensors[index]
        if tensor.type not in _TYPES or (data := self._model.buffers[tensor.buffer].data) is None:
            raise _Unfit("its weights are not constants in 8 bits or float32")
        values = np.frombuffer(data, _TYPES[tensor.type]).reshape(tensor.shape).astype(float)
        if (steps := tensor.quantization) and steps.scale is not None:
            shape = [-1 if axis == steps.quantizedDimension else 1 for axis in range(values.ndim)]
            values = (values - steps.zeroPoint.reshape(shape)) * steps.scale.reshape(shape)
        if not np.isfinite(values).all():
            raise _Unfit("its weights are not finite")
        return values.astype(np.float32)

    def _kind(self, operator: Any) -> int:
        code = self._model.operatorCodes[operator.opcodeIndex]
        return max(code.builtinCode, code.deprecatedBuiltinCode)

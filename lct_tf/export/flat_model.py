"""Keeps a model's weights in one flat variable, and converts it to builtin operators only.

The order is that of `Network.variables`: what is trained, by name, and then the others.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from lct_tf.export import flatbuffer, lowering
from lct_tf.export.convert import converted, refusal
from lct_tf.models.network import Network
from lct_tf.models.rewriting import Cell, replay
from lct_tf.trees import Tree

_PURPOSE = "made trainable"
_LOWEST_RUNTIME = "2.7.0"  # Several signatures need it, which the converter overlooks.

Signatures = Mapping[str, tuple[Callable[..., Tree], Mapping[str, tf.TensorSpec]]]


class FlatModel:
    def __init__(self, network: Network, constants: Tree) -> None:
        """Keeps the variables that are named in `constants` out of the flat one."""
        self._constants = {id(each): each.numpy() for each in constants.values()}
        others = (each for name, each in network.others.items() if name not in constants)
        self._variables = [*network.trainable.values(), *others]
        self._trained_count = len(network.trainable)
        self.trained_size = sum(each.shape.num_elements() for each in network.trainable.values())
        self.state = tf.Module()  # Subclasses add their own variables to it.
        self.state.weights = tf.Variable(joined(self._variables))

    def call(
        self, function: Callable[..., Any], *inputs: tf.Tensor
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Calls a function of the model, and returns its outputs and the untrained weights."""
        sizes = [variable.shape.num_elements() for variable in self._variables]
        flat = self.state.weights.read_value()
        cells = {
            id(variable): Cell(tf.reshape(flat[end - size : end], variable.shape))
            for variable, size, end in zip(self._variables, sizes, np.cumsum(sizes), strict=True)
        }

        def stand_in(variable: tf.Variable) -> Cell:
            if id(variable) in self._constants:
                return Cell(tf.constant(self._constants[id(variable)]))
            if id(variable) not in cells:
                raise NotImplementedError("random numbers, which dropout needs")
            return cells[id(variable)]

        specs = map(tf.TensorSpec.from_tensor, inputs)
        traced = tf.function(function, autograph=False).get_concrete_function(*specs)
        outputs = replay(traced, inputs, lowering.FOR_TRAINING, stand_in)
        return outputs, [cell.read_value() for cell in cells.values()][self._trained_count :]


def to_tflite(signatures: Signatures, state: tf.Module) -> bytes:
    try:
        traced = {
            name: tf.function(function, autograph=False).get_concrete_function(
                *(tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in specs.items())
            )
            for name, (function, specs) in signatures.items()
        }
    except NotImplementedError as error:
        raise refusal(_PURPOSE, [str(error)]) from error
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(state, folder, traced, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(traced))
        converter.experimental_enable_resource_variables = True
        model = flatbuffer.unpacked(converted(converter, _PURPOSE))
    flatbuffer.dense_layers_to_products(model)
    flatbuffer.shorten_names(model)
    flatbuffer.require_runtime(model, _LOWEST_RUNTIME)
    return flatbuffer.packed(model)


def joined(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)

"""Exports a TFLite model for on-device training, with builtin operators only.

All weights are one flat variable, in the order of `Network.variables`: what is trained, by name,
and then BatchNorm's statistics. A file for the head alone has all else as constants.
"""

import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from lct_tf.export import flatbuffer, lowering
from lct_tf.export.convert import as_input_of, converted, refusal
from lct_tf.export.interpreter import IMAGE, INFER, PROBABILITIES
from lct_tf.models.network import Network
from lct_tf.models.rewriting import Cell, replay
from lct_tf.trees import Tree

_PURPOSE = "made trainable"


class Learning(NamedTuple):
    """Holds the batch size, loss and optimizer of an on-device training step."""

    batch_size: int
    losses: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]  # Logits, labels, class counts.
    fresh_state: Callable[[], Tree]  # The optimizer's.
    direction: Callable[[tf.Tensor, tf.Tensor, Tree], tuple[tf.Tensor, Tree]]  # Gradient, weights.


def to_trainable(network: Network, learning: Learning, head_alone: bool = False) -> bytes:
    try:
        module = _Trainable(network, learning, head_alone)
        signatures = module.signatures()
    except NotImplementedError as error:
        raise refusal(_PURPOSE, [str(error)]) from error
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module.state, folder, signatures, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures))
        converter.experimental_enable_resource_variables = True
        model = flatbuffer.unpacked(converted(converter, _PURPOSE))
    flatbuffer.dense_layers_to_products(model)
    flatbuffer.shorten_names(model)
    return flatbuffer.packed(model)


class _Trainable:
    def __init__(self, network: Network, learning: Learning, head_alone: bool) -> None:
        self._network, self._learning = network, learning
        self._variables, self._constants = list(network.trainable.values()), {}
        self._rules = lowering.FOR_TRAINING
        if head_alone:  # LiteRT's own convolutions are fast where their kernels are constants.
            self._constants = {id(each): each.numpy() for each in network.others.values()}
            self._rules = {name: rule for name, rule in self._rules.items() if name != "Conv2D"}
        else:
            self._variables += network.others.values()
        self._trained = sum(each.shape.num_elements() for each in network.trainable.values())
        self.state = tf.Module()
        self.state.weights = tf.Variable(_joined(self._variables))
        self.state.optimizer = tf.nest.map_structure(tf.Variable, learning.fresh_state())

    def signatures(self) -> dict[str, Any]:
        model, batch = self._network.model, self._learning.batch_size
        rgb = [*model.input_shape[1:3], 3]
        inputs = {
            INFER: {IMAGE: ([1, *rgb], tf.uint8)},
            "train": {
                "images": ([batch, *rgb], tf.uint8),
                "labels": ([batch], tf.int32),
                "class_counts": (model.output_shape[1:], tf.float32),
                "learning_rate": ([1], tf.float32),
            },
            "get_weights": {"unused": ([1], tf.float32)},  # Java refuses a call without inputs.
            "put_weights": {"weights": (self.state.weights.shape, tf.float32)},
        }
        return {
            name: tf.function(getattr(self, name), autograph=False).get_concrete_function(
                *(tf.TensorSpec(shape, dtype, key) for key, (shape, dtype) in specs.items())
            )
            for name, specs in inputs.items()
        }

    def infer(self, image: tf.Tensor) -> Tree:
        model = self._network.model
        [logits], _ = self._lowered(
            lambda rgb: model(as_input_of(model, rgb), training=False), image
        )
        return {PROBABILITIES: tf.nn.softmax(logits)}

    def train(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        class_counts: tf.Tensor,
        learning_rate: tf.Tensor,
    ) -> Tree:
        (gradient, loss, correct), after = self._lowered(
            self._gradient, images, labels, class_counts
        )
        weights = self.state.weights[: self._trained]
        state = tf.nest.map_structure(tf.identity, dict(self.state.optimizer))
        direction, state = self._learning.direction(gradient, weights, state)
        statistics = after[len(self._network.trainable) :]
        self.state.weights.assign(_joined([weights - learning_rate * direction, *statistics]))
        self._assign_optimizer(state)
        return {"loss": loss[None], "correct": correct[None]}

    def get_weights(self, unused: tf.Tensor) -> Tree:
        return {"weights": self.state.weights + 0 * unused}

    def put_weights(self, weights: tf.Tensor) -> Tree:
        """Sets the weights, and resets the optimizer."""
        self.state.weights.assign(weights)
        self._assign_optimizer(self._learning.fresh_state())
        return {"first": weights[:1]}

    def _assign_optimizer(self, state: Tree) -> None:
        for name, variable in self.state.optimizer.items():
            variable.assign(state[name])

    def _gradient(
        self, images: tf.Tensor, labels: tf.Tensor, class_counts: tf.Tensor
    ) -> list[tf.Tensor]:
        model = self._network.model
        with tf.GradientTape() as tape:
            logits = model(as_input_of(model, images), training=True)
            loss = tf.reduce_mean(self._learning.losses(logits, labels, class_counts))
        gradient = _joined(tape.gradient(loss, list(self._network.trainable.values())))
        hits = tf.cast(tf.equal(tf.argmax(logits, -1, tf.int32), labels), tf.float32)
        return [gradient, loss, tf.reduce_sum(hits)]

    def _lowered(
        self, function: Callable[..., Any], *inputs: tf.Tensor
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Calls the function on the flat weights, and returns its outputs and the new weights."""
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
        outputs = replay(traced, inputs, self._rules, stand_in)
        return outputs, [cell.read_value() for cell in cells.values()]


def _joined(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)

"""A Keras model whose weights are read and set under stable names."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.errors import InputError
from lct_tf.layers import compat
from lct_tf.models.registry import HEAD
from lct_tf.trees import Arrays, Tree

# {"trainable": {name: tensor}, "statistics": {name: tensor}}; the second is BatchNorm's.
# The weights of any layer that is not trainable are under "frozen", and clients never send them.
Weights = Mapping[str, Tree]

STEM = "frozen_stem"  # The name of a layer that is frozen, and followed by a plain chain.
_BATCH = 128


class Network:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        learned = {id(variable) for variable in compat.trainable_variables(model)}
        named = sorted(compat.named_variables(model), key=lambda pair: pair[0])
        self.trainable = {name: variable for name, variable in named if id(variable) in learned}
        fixed = {id(variable) for variable in compat.frozen_variables(model)}
        self.others = {name: variable for name, variable in named if name not in self.trainable}
        self.frozen = {name: each for name, each in self.others.items() if id(each) in fixed}
        self.statistics = {
            name: each for name, each in self.others.items() if id(each) not in fixed
        }
        self.variables = {"trainable": self.trainable, "statistics": self.statistics}
        self.variables |= {"frozen": self.frozen} if self.frozen else {}

    @property
    def frozen_end(self) -> tf.Tensor | None:
        """Returns the last tensor that depends on no trained weight, if there is a clear one."""
        rest = self._trained_part()
        return compat.latest_input(rest[0]) if rest else None

    def after_frozen(
        self, features: tf.Tensor, training: bool, until: int | None = None
    ) -> tf.Tensor:
        """Runs the rest of the model on values of `frozen_end`, or the layers before `until`."""
        for layer in self._trained_part()[:until]:
            features = layer(features, training=training)
        return features

    def _trained_part(self) -> list[keras.layers.Layer]:
        layers, names = self.model.layers, [layer.name for layer in self.model.layers]
        if self.frozen and all(name.startswith(f"{names[-1]}.") for name in self.trainable):
            return layers[-1:] if isinstance(layers[-1], keras.layers.Dense) else []
        return layers[names.index(STEM) + 1 :] if STEM in names else []

    def features(self, images: tf.Tensor) -> tf.Tensor:
        """Returns what enters the last layer for each image, at inference and a few at a time."""

        def add_batch(start: tf.Tensor, found: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            batch = tf.cast(images[start : start + _BATCH], tf.float32)
            features, _ = with_features(self.model.layers[-1], self.model, batch, training=False)
            return start + _BATCH, found.write(start // _BATCH, features)

        shape = (None, *compat.latest_input(self.model.layers[-1]).shape[1:])
        empty = tf.TensorArray(tf.float32, 0, True, infer_shape=False, element_shape=shape)
        count = tf.shape(images)[0]
        _, found = tf.while_loop(
            lambda start, _: start < count, add_batch, (0, empty), parallel_iterations=1
        )
        return found.concat()

    def read(self) -> Weights:
        return tf.nest.map_structure(tf.identity, self.variables)

    def assign(self, weights: Weights) -> None:
        for kind, variables in self.variables.items():
            for name, variable in variables.items():
                variable.assign(weights[kind][name])

    def specs(self) -> Weights:
        return tf.nest.map_structure(lambda v: tf.TensorSpec(v.shape, v.dtype), self.variables)

    def arrays(self) -> Arrays:
        return {path: variable.numpy() for path, variable in trees.flatten(self.variables).items()}

    def load(self, arrays: Arrays) -> None:
        """Sets all weights by name, whatever their kind, or sets none if any does not fit."""
        variables, stored = _by_name(trees.flatten(self.variables)), _by_name(arrays)
        wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
        found = {name: np.shape(array) for name, array in stored.items()}
        if misfits := wanted.items() ^ found.items():
            raise InputError(f"The stored weights do not fit the model, at {min(misfits)[0]}.")
        for name, variable in variables.items():
            variable.assign(stored[name])


def with_features(
    layer: keras.layers.Layer, forward: Callable[..., tf.Tensor], *inputs: Any, **keywords: Any
) -> tuple[tf.Tensor | None, tf.Tensor]:
    """Calls `forward`. Returns what entered `layer`, if anything did, and the result."""
    call, seen = layer.call, [None]

    def recording(features: tf.Tensor, *rest: Any, **named: Any) -> tf.Tensor:
        seen.append(features)
        return call(features, *rest, **named)

    vars(layer)["call"], before = recording, vars(layer).get("call")
    try:
        result = forward(*inputs, **keywords)
    finally:
        vars(layer).pop("call")
        vars(layer).update({"call": before} if before else {})
    return seen[-1], result


def head_of(model: keras.Model) -> keras.layers.Layer | None:
    return next((layer for layer in model.layers if layer.name == HEAD), None)


def inferred(model: keras.Model, images: tf.Tensor) -> list[tf.Tensor]:
    """Returns what enters the layer named head, if there is one, and then the logits."""
    if head := head_of(model):
        return list(with_features(head, model, images, training=False))
    return [model(images, training=False)]


def without_frozen(weights: Weights) -> Weights:
    return {kind: each for kind, each in weights.items() if kind != "frozen"}


def _by_name(weights: Tree) -> Tree:
    return {path.partition("/")[2]: each for path, each in weights.items()}

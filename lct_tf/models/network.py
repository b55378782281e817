"""A Keras model whose weights are read and set under stable names."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.errors import InputError
from lct_tf.layers import compat
from lct_tf.trees import Arrays, Tree

# {"trainable": {name: tensor}, "statistics": {name: tensor}}; the second is BatchNorm's.
# Where only the head is trained, the rest is under "frozen", and clients need not send it.
Weights = Mapping[str, Tree]


class Network:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        learned = {id(variable) for variable in compat.trainable_variables(model)}
        named = sorted(compat.named_variables(model), key=lambda pair: pair[0])
        self.trainable = {name: variable for name, variable in named if id(variable) in learned}
        others = {name: variable for name, variable in named if name not in self.trainable}
        is_head_only = bool(others) and all(name.startswith("head.") for name in self.trainable)
        self.statistics, self.frozen = ({}, others) if is_head_only else (others, {})
        self.variables = {"trainable": self.trainable, "statistics": self.statistics}
        self.variables |= {"frozen": self.frozen} if self.frozen else {}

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
        """Sets all weights from stored ones, or none of them."""
        variables = trees.flatten(self.variables)
        wanted = {path: tuple(variable.shape) for path, variable in variables.items()}
        found = {path: np.shape(array) for path, array in arrays.items()}
        if misfits := wanted.items() ^ found.items():
            raise InputError(f"The stored weights do not fit the model, at {min(misfits)[0]}.")
        for path, variable in variables.items():
            variable.assign(arrays[path])

"""An algorithm bound to a model: what both engines compile."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.models.network import Network, Weights
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import ClientData
from lct_tf.trees import Tree


@dataclasses.dataclass(frozen=True)
class Program:
    algorithm: Algorithm
    build_model: Callable[[], keras.Model]

    @classmethod
    def named(cls, algorithm: str, training: TrainingSettings, model: ModelSpec) -> "Program":
        return cls(build_algorithm(algorithm, training), model.build)

    def train_client(self, context: Tree, client_state: Tree, data: Tree) -> Tree:
        """One client's update. Call it while building a graph, outside any `tf.function`."""
        network = Network(self.build_model())  # Variables cannot be made inside the function.
        update = functools.partial(self.algorithm.client_update, network)
        result = tf.function(update, autograph=False)(context, client_state, ClientData(**data))
        return result._asdict()

    @property
    def weight_specs(self) -> Weights:
        return self._outline.specs()

    @property
    def data_specs(self) -> Tree:
        return {
            "images": tf.TensorSpec(self._outline.model.input_shape, tf.uint8),
            "labels": tf.TensorSpec([None], tf.int32),
            "seed": tf.TensorSpec([2], tf.int64),
            "learning_rate": tf.TensorSpec([], tf.float32),
            "class_shares": tf.TensorSpec(self._outline.model.output_shape[1:], tf.float32),
            "rounds_left": tf.TensorSpec([], tf.int32),
        }

    @functools.cached_property
    def _outline(self) -> Network:
        """Built only for its shapes, in a graph that never runs."""
        with tf.Graph().as_default():
            return Network(self.build_model())

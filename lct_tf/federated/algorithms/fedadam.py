"""FedAdam: the server takes the mean change as a gradient for Adam.

Reddi, Charles, Zaheer, Garrett, Rush, Konečný, Kumar and McMahan: "Adaptive Federated
Optimization", 2021. As there, the moments are not corrected for bias.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.trees import Tree

TRAITS = ("averaging",)
_map = tf.nest.map_structure
_SECOND_MOMENTUM, _TAU = 0.99, 1e-3


def build(
    training: TrainingSettings, *, server_learning_rate: float, server_momentum: float
) -> Algorithm:
    def init_server(weights: Tree) -> Tree:
        zeros = _map(tf.zeros_like, weights["trainable"])
        return {"weights": weights, "first": zeros, "second": _map(lambda z: z + _TAU**2, zeros)}

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        first = _blend(state["first"], mean["delta"], server_momentum)
        second = _blend(state["second"], _map(tf.square, mean["delta"]), _SECOND_MOMENTUM)
        delta = _map(lambda m, v: server_learning_rate * m / (tf.sqrt(v) + _TAU), first, second)
        weights = fedavg.with_changes(state["weights"], {**mean, "delta": delta})
        return {"weights": weights, "first": first, "second": second}

    averaging = fedavg.build(training)
    return dataclasses.replace(averaging, init_server=init_server, server_update=server_update)


def _blend(old: Tree, new: Tree, momentum: float) -> Tree:
    return _map(lambda kept, seen: momentum * kept + (1 - momentum) * seen, old, new)

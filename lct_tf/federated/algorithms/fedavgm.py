"""Federated averaging with momentum at the server.

Hsu, Qi and Brown: "Measuring the Effects of Non-Identical Data Distribution for Federated Visual
Classification", 2019. BatchNorm's statistics are averaged, and take no momentum.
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


def build(training: TrainingSettings, *, server_momentum: float) -> Algorithm:
    averaging = fedavg.build(training)

    def init_server(weights: Tree) -> Tree:
        return {"weights": weights, "velocity": _map(tf.zeros_like, weights["trainable"])}

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        velocity = _map(
            lambda old, delta: server_momentum * old + delta, state["velocity"], mean["delta"]
        )
        return {**averaging.server_update(state, {**mean, "delta": velocity}), "velocity": velocity}

    return dataclasses.replace(averaging, init_server=init_server, server_update=server_update)

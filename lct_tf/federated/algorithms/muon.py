"""FedSGD with Muon at the server.

Clients send only a gradient, so skew has no effect, but a run has only as many steps as rounds.
`training/muon.py` makes each one count.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm
from lct_tf.federated.algorithms import fedavg, fedsgd
from lct_tf.settings import TrainingSettings
from lct_tf.training import muon
from lct_tf.trees import Tree

TRAITS = ("averaging", "gradient")


def build(
    training: TrainingSettings, *, server_learning_rate: float, server_momentum: float
) -> Algorithm:
    def init_server(weights: Tree) -> Tree:
        moments = muon.initial_state(weights["trainable"])
        return {"weights": weights, **moments, "rate_factor": tf.ones([])}

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        weights, rate = state["weights"], server_learning_rate * state["rate_factor"]
        delta, moments = muon.step(
            weights["trainable"], mean["delta"], state, rate, server_momentum
        )
        stepped = fedavg.with_changes(weights, {**mean, "delta": delta})
        return {**state, **moments, "weights": stepped}

    plain = fedsgd.build(training, server_momentum=server_momentum)
    return dataclasses.replace(plain, init_server=init_server, server_update=server_update)

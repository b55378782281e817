"""FedNova: each change is divided by its client's steps, so that large clients count only once.

Wang, Liu, Liang, Joshi and Poor: "Tackling the Objective Inconsistency Problem in Heterogeneous
Federated Optimization", 2020. The server takes the mean number of steps along the mean direction.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.training.batches import Batches
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("step_counts",)
_map = tf.nest.map_structure


def build(training: TrainingSettings) -> Algorithm:
    averaging = fedavg.build(training)
    momentum = training.momentum if training.optimizer == "sgd" else 0.0

    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        result = averaging.client_update(models, weights, state, data)
        size = tf.size(data.labels)
        taken = Batches(size, training.local_epochs, training.batch_size, data.seed).steps
        steps = tf.cast(taken, tf.float32)
        # Under momentum, a gradient goes on counting in the steps after its own.
        steps = (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)
        delta = _map(lambda change: change / steps, result.message["delta"])
        message = {**result.message, "delta": delta, "steps": {"effective": steps}}
        return result._replace(message=message)

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        delta = _map(lambda direction: mean["steps"]["effective"] * direction, mean["delta"])
        return averaging.server_update(state, {**mean, "delta": delta})

    return dataclasses.replace(
        averaging,
        client_update=client_update,
        reductions={**averaging.reductions, "steps": Reduction.MEAN},
        server_update=server_update,
    )

"""Federated averaging.

McMahan, Moore, Ramage, Hampson and Agüera y Arcas: "Communication-Efficient Learning of Deep
Networks from Decentralized Data", 2017.

Unlike TFF's stock version, this one also averages BatchNorm's moving statistics. Without them
the global model would be evaluated with the initial ones.
"""

from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.models.network import Weights
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Trained, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("averaging",)
_map = tf.nest.map_structure


def build(training: TrainingSettings) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        return changes_from(weights, train_locally(models.shared, weights, data, training), data)

    return Algorithm(
        init_server=lambda weights: {"weights": weights},
        broadcast=lambda state: state["weights"],
        client_update=client_update,
        reductions={"delta": Reduction.MEAN, "statistics": Reduction.MEAN},
        server_update=lambda state, mean: {"weights": with_changes(state["weights"], mean)},
    )


def changes_from(weights: Weights, trained: Trained, data: ClientData) -> ClientResult:
    """Returns FedAvg's result. Statistics are sent as changes too, so zeroing is harmless."""
    changes = _map(tf.subtract, trained.weights, dict(weights))
    return ClientResult(
        message={"delta": changes["trainable"], "statistics": changes["statistics"]},
        weight=tf.cast(tf.size(data.labels), tf.float32),
        state={},
        metrics=trained.metrics,
    )


def with_changes(weights: Weights, mean: Mapping[str, Tree]) -> Weights:
    statistics = _map(tf.add, weights["statistics"], mean["statistics"])
    for name in statistics:
        if name.endswith("variance"):  # Rounding on the way may take it below zero.
            statistics[name] = tf.nn.relu(statistics[name])
    trainable = _map(tf.add, weights["trainable"], mean["delta"])
    return {**weights, "trainable": trainable, "statistics": statistics}

"""Federated averaging.

McMahan, Moore, Ramage, Hampson and Agüera y Arcas: "Communication-Efficient Learning of Deep
Networks from Decentralized Data", 2017.

Unlike TFF's stock version, this one also averages BatchNorm's moving statistics. Without them
the global model would be evaluated with the initial ones.
"""

from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Reduction
from lct_tf.models.network import Network
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import ClientData, train_locally
from lct_tf.trees import Tree


def build(training: TrainingSettings) -> Algorithm:
    def client_update(
        network: Network, weights: Tree, state: Tree, data: ClientData
    ) -> ClientResult:
        trained = train_locally(network, weights, data, training)
        delta = tf.nest.map_structure(
            tf.subtract, trained.weights["trainable"], weights["trainable"]
        )
        return ClientResult(
            message={"delta": delta, "statistics": trained.weights["statistics"]},
            weight=tf.cast(tf.size(data.labels), tf.float32),
            state=state,
            metrics=trained.metrics,
        )

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        trainable = tf.nest.map_structure(tf.add, state["weights"]["trainable"], mean["delta"])
        return {"weights": {"trainable": trainable, "statistics": mean["statistics"]}}

    return Algorithm(
        init_server=lambda weights: {"weights": weights},
        broadcast=lambda state: state["weights"],
        client_update=client_update,
        reductions={"delta": Reduction.MEAN, "statistics": Reduction.MEAN},
        server_update=server_update,
    )

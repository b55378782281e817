"""Central training, as rounds of one epoch at a single client that keeps its optimizer."""

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.models.network import without_frozen
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import train_locally
from lct_tf.training.train_loop import ClientData, initial_optimizer_state
from lct_tf.trees import Tree


def build(training: TrainingSettings) -> Algorithm:
    def client_update(
        models: Models, weights: Tree, optimizer_state: Tree, data: ClientData
    ) -> ClientResult:
        trained = train_locally(
            models.shared, weights, data, training, optimizer_state=optimizer_state
        )
        return ClientResult(
            message={"weights": without_frozen(trained.weights)},
            weight=tf.ones([]),
            state=trained.optimizer_state,
            metrics=trained.metrics,
        )

    return Algorithm(
        init_server=lambda weights: {"weights": weights},
        init_client=lambda weights: initial_optimizer_state(weights["trainable"], training),
        broadcast=lambda state: state["weights"],
        client_update=client_update,
        reductions={"weights": Reduction.SUM},
        server_update=lambda state, total: {"weights": {**state["weights"], **total["weights"]}},
    )

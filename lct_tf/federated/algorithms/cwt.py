"""Cyclic weight transfer: one model visits the clients in turn, and nothing is averaged.

As in Qu et al.: "Rethinking Architecture Design for Tackling Data Heterogeneity in Federated
Learning", 2022. The optimizer's state travels with the model, as it does in their code.
"""

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.models.network import without_frozen
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import train_locally
from lct_tf.training.train_loop import ClientData, initial_optimizer_state
from lct_tf.trees import Tree

TRAITS = ("sequential",)


def build(training: TrainingSettings) -> Algorithm:
    def init_server(weights: Tree) -> Tree:
        optimizer = initial_optimizer_state(weights["trainable"], training)
        return {"weights": weights, "optimizer": optimizer}

    def client_update(models: Models, handed: Tree, state: Tree, data: ClientData) -> ClientResult:
        trained = train_locally(
            models.shared, handed["weights"], data, training, optimizer_state=handed["optimizer"]
        )
        message = {"weights": without_frozen(trained.weights), "optimizer": trained.optimizer_state}
        return ClientResult(message, tf.ones([]), state, trained.metrics)

    def server_update(state: Tree, handed: Tree) -> Tree:
        return {**handed, "weights": {**state["weights"], **handed["weights"]}}

    return Algorithm(
        init_server=init_server,
        broadcast=lambda state: state,
        client_update=client_update,
        reductions={"weights": Reduction.SUM, "optimizer": Reduction.SUM},
        server_update=server_update,
        is_sequential=True,
    )

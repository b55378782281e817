"""FedSGD: clients send only a gradient, and the server takes the optimizer's step.

The baseline of McMahan, Moore, Ramage, Hampson and Agüera y Arcas: "Communication-Efficient
Learning of Deep Networks from Decentralized Data", 2017.

No client takes a step of its own, so none drifts towards its own classes: a round is one step of
central training on all clients' batches, whatever the skew. That suits fine-tuning, which needs
few steps.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import ScheduleSettings, TrainingSettings
from lct_tf.training.local import train_locally
from lct_tf.training.optimizers import choose_optimizer, decays
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("averaging", "gradient")


def build(training: TrainingSettings, *, server_momentum: float) -> Algorithm:
    optimizer = choose_optimizer(training, server_momentum)

    def init_server(weights: Tree) -> Tree:
        size = sum(each.shape.num_elements() for each in weights["trainable"].values())
        rate = tf.constant(ScheduleSettings.learning_rate)
        return {"weights": weights, "optimizer": optimizer.init(size), "scheduled_rate": rate}

    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        trained = train_locally(models.shared, weights, data._replace(learning_rate=0.0), training)
        result = fedavg.changes_from(weights, trained, data)
        descent = tf.nest.map_structure(tf.negative, trained.mean_gradient)
        return result._replace(message={**result.message, "delta": descent})

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        weights = dict(sorted(state["weights"]["trainable"].items()))
        descent = tf.concat([tf.reshape(mean["delta"][name], [-1]) for name in weights], axis=0)
        direction, moments = optimizer.step(descent, state["optimizer"])
        parts = tf.split(direction, [each.shape.num_elements() for each in weights.values()])
        delta = {
            name: state["scheduled_rate"]
            * (tf.reshape(part, each.shape) - training.weight_decay * decays(each) * each)
            for (name, each), part in zip(weights.items(), parts, strict=True)
        }
        stepped = fedavg.with_changes(state["weights"], {**mean, "delta": delta})
        return {**state, "weights": stepped, "optimizer": moments}

    return dataclasses.replace(
        fedavg.build(training),
        init_server=init_server,
        client_update=client_update,
        server_update=server_update,
    )

"""FedProx: clients are held near the global model by a quadratic penalty.

Li, Sahu, Zaheer, Sanjabi, Talwalkar and Smith: "Federated Optimization in Heterogeneous
Networks", 2020.
"""

import dataclasses

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.models.network import Network, Weights
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ()


def build(training: TrainingSettings, *, mu: float) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        def objective(step: Step) -> tf.Tensor:
            return step.loss + mu * proximal_term(models.shared, weights)

        trained = train_locally(models.shared, weights, data, training, objective=objective)
        return fedavg.changes_from(weights, trained, data)

    return dataclasses.replace(fedavg.build(training), client_update=client_update)


def proximal_term(network: Network, anchor: Weights) -> tf.Tensor:
    """Returns half the squared distance of the network's trainable weights from the anchor's."""
    own, start = network.trainable, anchor["trainable"]
    return tf.add_n([tf.nn.l2_loss(own[name] - start[name]) for name in own])

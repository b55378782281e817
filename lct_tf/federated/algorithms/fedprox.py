"""FedProx: clients are held near the global model by a quadratic penalty.

Li, Sahu, Zaheer, Sanjabi, Talwalkar and Smith: "Federated Optimization in Heterogeneous
Networks", 2020.
"""

import dataclasses

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree


def build(training: TrainingSettings) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        def objective(step: Step) -> tf.Tensor:
            own, start = models.shared.trainable, weights["trainable"]
            half_squares = [tf.nn.l2_loss(own[name] - start[name]) for name in own]
            return step.loss + training.mu * tf.add_n(half_squares)

        trained = train_locally(models.shared, weights, data, training, objective=objective)
        return fedavg.changes_from(weights, trained, data)

    return dataclasses.replace(fedavg.build(training), client_update=client_update)

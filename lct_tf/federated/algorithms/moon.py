"""MOON: an image's features are drawn to the global model's, and away from the client's last.

Li, He and Song: "Model-Contrastive Federated Learning", 2021.

There is no projection head, and the two fixed models see each image once a round, unaugmented.
"""

import dataclasses

import tensorflow as tf

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.federated.algorithms.options import check_at_least_zero
from lct_tf.models.network import without_frozen
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("stateful", "contrastive")


def build(training: TrainingSettings, *, mu: float = 1.0, temperature: float = 0.5) -> Algorithm:
    check_at_least_zero(mu=mu)
    if temperature <= 0:
        raise InputError("moon needs a temperature above 0.")

    def client_update(models: Models, weights: Tree, last: Tree, data: ClientData) -> ClientResult:
        network, fixed = models.shared, []
        for each in weights, {**weights, **last}:
            network.assign(each)
            fixed.append(tf.nn.l2_normalize(network.features(data.images), -1))
        anchors = tf.stack(fixed, axis=1)

        def objective(step: Step) -> tf.Tensor:
            own = tf.nn.l2_normalize(step.features, -1)[:, None]
            cosines = tf.reduce_sum(own * tf.gather(anchors, step.batch.rows), -1)
            return step.loss - mu * tf.reduce_mean(tf.nn.log_softmax(cosines / temperature)[:, 0])

        trained = train_locally(network, weights, data, training, objective=objective)
        result = fedavg.changes_from(weights, trained, data)
        return result._replace(state=without_frozen(trained.weights))

    averaging = fedavg.build(training)
    return dataclasses.replace(averaging, init_client=without_frozen, client_update=client_update)

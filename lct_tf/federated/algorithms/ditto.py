"""Ditto: beside FedAvg, each client trains a model of its own that is held near the global one.

Li, Hu, Beirami and Smith: "Ditto: Fair and Robust Federated Learning Through Personalization",
2021. `pull` is the paper's lambda.
"""

import dataclasses

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.federated.algorithms.fedprox import proximal_term
from lct_tf.federated.algorithms.options import check_at_least_zero
from lct_tf.models.network import without_frozen
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("stateful", "personal")


def build(training: TrainingSettings, *, pull: float = 0.1) -> Algorithm:
    check_at_least_zero(pull=pull)
    averaging = fedavg.build(training)
    unshifted = dataclasses.replace(training, prior_shift=False)  # It should learn its own skew.

    def client_update(models: Models, weights: Tree, own: Tree, data: ClientData) -> ClientResult:
        result, network = averaging.client_update(models, weights, {}, data), models.shared
        personal = train_locally(
            network,
            {**weights, **own},
            data,
            unshifted,
            objective=lambda step: step.loss + pull * proximal_term(network, weights),
        )
        return result._replace(state=without_frozen(personal.weights))

    return dataclasses.replace(
        averaging,
        init_client=without_frozen,
        client_update=client_update,
        personal_weights=lambda weights, own: {**weights, **own},
    )

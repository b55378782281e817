"""FedKD: a private mentor and the shared model teach each other, and updates are sent as factors.

Wu, Wu, Lyu, Huang and Xie: "Communication-efficient federated learning via knowledge
distillation", 2022.

The two models may be unlike, so only their outputs are matched. A message's shape cannot change,
so the SVD keeps a fixed share of the rank where the paper keeps a share of the energy.
"""

import dataclasses
import math

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.losses import divergence
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("stateful",)


def build(training: TrainingSettings, *, mentor: str, svd_share: float) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        private = models.private
        assert private is not None

        def objective(step: Step) -> tf.Tensor:
            advice = private.model(step.batch.images, training=True)
            on_labels = step.loss + step.loss_of(advice)
            mutual = divergence(advice, step.logits, 1) + divergence(step.logits, advice, 1)
            # The better both know the labels, the more they heed each other.
            return on_labels + mutual / tf.stop_gradient(on_labels + 1e-6)

        trained = train_locally(
            models.shared, weights, data, training, objective=objective, also_trains=private
        )
        result = fedavg.changes_from(weights, trained, data)
        delta = {
            name: factored(change, svd_share) for name, change in result.message["delta"].items()
        }
        return result._replace(message={**result.message, "delta": delta})

    def expand(message: Tree, weights: Tree) -> Tree:
        delta = {
            name: tf.reshape(sent["left"] @ sent["right"], weights["trainable"][name].shape)
            if isinstance(sent, dict)
            else sent
            for name, sent in message["delta"].items()
        }
        return {**message, "delta": delta}

    return dataclasses.replace(
        fedavg.build(training), client_update=client_update, expand=expand, private_model=mentor
    )


def factored(change: tf.Tensor, share: float) -> tf.Tensor | Tree:
    """Returns a truncated SVD at that share of the rank, or `change` if that is no larger."""
    matrix = tf.reshape(change, [-1, change.shape[-1] if change.shape.rank else 1])
    rank = math.ceil(share * min(matrix.shape))
    if rank * sum(matrix.shape) >= math.prod(matrix.shape):
        return change
    sizes, left, right = tf.linalg.svd(matrix)
    return {"left": left[:, :rank] * sizes[:rank], "right": tf.transpose(right[:, :rank])}

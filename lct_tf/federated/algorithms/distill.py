"""Distillation: at each client the shared student also learns from a fixed teacher's answers.

As in Cummings, Bull and Hutchison: "XZ-1 Federated Learning". The teacher has answered beforehand,
about the images or about views of them, and so is no part of a round.
"""

import dataclasses

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.losses import divergence
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("taught",)


def build(training: TrainingSettings, *, alpha: float, temperature: float) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        def objective(step: Step) -> tf.Tensor:
            taught = tf.gather(data.teacher_logits, step.batch.rows)
            from_teacher = divergence(taught, step.logits, temperature)
            return alpha * step.loss + (1 - alpha) * from_teacher

        trained = train_locally(models.shared, weights, data, training, objective=objective)
        return fedavg.changes_from(weights, trained, data)

    averaging = fedavg.build(training)
    return dataclasses.replace(averaging, client_update=client_update, needs_teacher=True)

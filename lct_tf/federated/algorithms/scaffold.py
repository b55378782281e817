"""SCAFFOLD: each step is corrected by how the client's gradient differs from everyone's.

Karimireddy, Kale, Mohri, Reddi, Stich and Suresh: "SCAFFOLD: Stochastic Controlled Averaging for
Federated Learning", 2020.

A client's control is the mean of its gradients in its last round. That is the paper's option II
under plain SGD, and stays right under momentum or Adam. The server's is the mean, by size, over
the clients that have taken part, and a client's first round is not corrected.
"""

from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.federated.algorithms import fedavg
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("summed", "stateful")
_map = tf.nest.map_structure


def build(training: TrainingSettings) -> Algorithm:
    def no_control(weights: Tree) -> Tree:
        """Returns a zero control variate. It is a gradient times a size, so that they add up."""
        return {"sized": _map(tf.zeros_like, weights["trainable"]), "size": tf.zeros([])}

    def client_update(models: Models, server: Tree, own: Tree, data: ClientData) -> ClientResult:
        has_control = tf.sign(own["size"])
        correction = _map(
            lambda overall, mine: has_control * (overall - mine),
            _gradient_of(server["control"]),
            _gradient_of(own),
        )

        def objective(step: Step) -> tf.Tensor:
            products = _map(tf.multiply, correction, models.shared.trainable)
            return step.loss + tf.add_n([tf.reduce_sum(each) for each in products.values()])

        weights = server["weights"]
        trained = train_locally(models.shared, weights, data, training, objective=objective)
        result = fedavg.changes_from(weights, trained, data)
        sized = _map(lambda g, c: result.weight * (g - c), trained.mean_gradient, correction)
        control = {"sized": sized, "size": result.weight}
        message = {**result.message, "control": _map(tf.subtract, control, own)}
        return result._replace(message=message, state=control)

    def server_update(state: Tree, reduced: Mapping[str, Tree]) -> Tree:
        return {
            "weights": fedavg.with_changes(state["weights"], reduced),
            "control": _map(tf.add, state["control"], reduced["control"]),
        }

    return Algorithm(
        init_server=lambda weights: {"weights": weights, "control": no_control(weights)},
        init_client=no_control,
        broadcast=lambda state: state,
        client_update=client_update,
        reductions={**fedavg.build(training).reductions, "control": Reduction.SUM},
        server_update=server_update,
    )


def _gradient_of(control: Tree) -> Tree:
    return _map(lambda sized: tf.math.divide_no_nan(sized, control["size"]), control["sized"])

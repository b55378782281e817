"""FedDyn: a penalty that each client adjusts every round brings its optimum to the global one.

Acar, Zhao, Matas Navarro, Mattina, Whatmough and Saligrama: "Federated Learning Based on Dynamic
Regularization", 2021.

A client's drift is the sum of its changes so far, which is the paper's gradient over minus alpha.
The server's is the mean of those by size, over the clients that have taken part.
"""

from collections.abc import Mapping

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.federated.algorithms import fedavg
from lct_tf.federated.algorithms.fedprox import proximal_term
from lct_tf.federated.algorithms.options import check_at_least_zero
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Step, train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("summed", "stateful")
_map = tf.nest.map_structure


def build(training: TrainingSettings, *, alpha: float = 0.01) -> Algorithm:
    check_at_least_zero(alpha=alpha)

    def no_drift(weights: Tree) -> Tree:
        return {"drift": _map(tf.zeros_like, weights["trainable"]), "size": tf.zeros([])}

    def client_update(models: Models, weights: Tree, own: Tree, data: ClientData) -> ClientResult:
        anchor = {"trainable": _map(tf.subtract, weights["trainable"], own["drift"])}

        def objective(step: Step) -> tf.Tensor:
            return step.loss + alpha * proximal_term(models.shared, anchor)

        trained = train_locally(models.shared, weights, data, training, objective=objective)
        result = fedavg.changes_from(weights, trained, data)
        sizes = {"now": result.weight, "new": result.weight - own["size"]}
        state = {"drift": _map(tf.add, own["drift"], result.message["delta"]), "size": sizes["now"]}
        return result._replace(message={**result.message, "sizes": sizes}, state=state)

    def server_update(state: Tree, reduced: Mapping[str, Tree]) -> Tree:
        now, size = reduced["sizes"]["now"], state["size"] + reduced["sizes"]["new"]
        summed = _map(lambda old, mean: old + now * mean, state["drift"], reduced["delta"])
        delta = _map(lambda mean, each: mean + each / size, reduced["delta"], summed)
        weights = fedavg.with_changes(state["weights"], {**reduced, "delta": delta})
        return {"weights": weights, "drift": summed, "size": size}

    return Algorithm(
        init_server=lambda weights: {"weights": weights, **no_drift(weights)},
        init_client=no_drift,
        broadcast=lambda state: state["weights"],
        client_update=client_update,
        reductions={**fedavg.build(training).reductions, "sizes": Reduction.SUM},
        server_update=server_update,
    )

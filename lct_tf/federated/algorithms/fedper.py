"""FedPer: each client keeps its own last layers, on a body that is trained by FedAvg.

Arivazhagan, Aggarwal, Singh and Choudhary: "Federated Learning with Personalization Layers", 2019.

Unlike the paper, the server averages those layers too, so that there is a whole model to export.
A client takes them from there only in its first round.
"""

import dataclasses
from collections.abc import Callable

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.models.network import Weights
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import train_locally
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree

TRAITS = ("stateful", "personal")


def build(training: TrainingSettings, *, layers: str = "head") -> Algorithm:
    """Builds FedPer. `layers` has the prefixes of the personal layers' names, joined by +."""

    def is_personal(name: str, weights: Weights) -> bool:
        for start in layers.split("+"):
            if not any(each.startswith(start) for each in weights["trainable"]):
                known = ", ".join(dict.fromkeys(n.split(".")[0] for n in weights["trainable"]))
                raise InputError(f"fedper's layers={start} is none of the model's: {known}.")
        return name.startswith(tuple(layers.split("+")))

    return keeping(training, is_personal)


def keeping(training: TrainingSettings, is_personal: Callable[[str, Weights], bool]) -> Algorithm:
    """Builds a FedAvg whose clients keep the weights that `is_personal` selects."""

    def own_part(weights: Weights) -> Tree:
        return {
            kind: {name: each for name, each in weights[kind].items() if is_personal(name, weights)}
            for kind in ("trainable", "statistics")
        }

    def joined(weights: Weights, own: Tree) -> Weights:
        return {kind: {**each, **own.get(kind, {})} for kind, each in weights.items()}

    def client_update(models: Models, weights: Tree, own: Tree, data: ClientData) -> ClientResult:
        trained = train_locally(models.shared, joined(weights, own), data, training)
        return fedavg.changes_from(weights, trained, data)._replace(state=own_part(trained.weights))

    return dataclasses.replace(
        fedavg.build(training),
        init_client=own_part,
        client_update=client_update,
        personal_weights=joined,
    )

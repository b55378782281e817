"""Exports the building blocks for an algorithm of your own; see docs/own-code.md."""

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.federated.algorithms.fedavg import build as fedavg
from lct_tf.federated.algorithms.fedavg import changes_from, with_changes
from lct_tf.training.local import Step, Trained, train_locally
from lct_tf.training.train_loop import ClientData

__all__ = [
    "Algorithm",
    "ClientData",
    "ClientResult",
    "Models",
    "Reduction",
    "Step",
    "Trained",
    "changes_from",
    "fedavg",
    "train_locally",
    "with_changes",
]

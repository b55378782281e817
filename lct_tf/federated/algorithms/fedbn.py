"""FedBN: each client keeps its own BatchNorm layers, with their scales, shifts and statistics.

Li, Jiang, Zhang, Kamp and Dou: "FedBN: Federated Learning on Non-IID Features via Local Batch
Normalization", 2021. As in our FedPer, the server averages them too, for the exported model.
"""

from lct_tf.federated.algorithm import Algorithm
from lct_tf.federated.algorithms.fedper import keeping
from lct_tf.models.network import Weights
from lct_tf.settings import TrainingSettings

TRAITS = ("stateful", "personal", "local_norms")


def build(training: TrainingSettings) -> Algorithm:
    def is_batch_norm(name: str, weights: Weights) -> bool:
        return f"{name.rpartition('.')[0]}.moving_mean" in weights["statistics"]

    return keeping(training, is_batch_norm)

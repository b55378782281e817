"""Running a model over many images, shared among the workers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lct_tf.data.partitions import Partition
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker
from lct_tf.settings import Settings
from lct_tf.trees import Arrays

_SHARD = 512  # Fixed, so that batches, and so results, do not depend on the number of workers.
_INFERENCE_COST = 0.3  # Roughly, of a training step on the same image.
_EVALUATION_SHARE = 0.1


def float_logits(runner: Runner, weights: Arrays, rows: np.ndarray) -> np.ndarray:
    return _sharded(runner, Worker.logits, weights, rows)


def simulated_logits(runner: Runner, weights: Arrays, scheme: str, rows: np.ndarray) -> np.ndarray:
    return _sharded(runner, Worker.simulated_logits, (weights, scheme), rows)


def features(runner: Runner, weights: Arrays, rows: np.ndarray) -> np.ndarray:
    return _sharded(runner, Worker.features, weights, rows)


def phone_probabilities(runner: Runner, model: bytes, rows: np.ndarray) -> np.ndarray:
    return _sharded(runner, Worker.phone_probabilities, model, rows)


def evaluation_interval(settings: Settings, partition: Partition) -> int:
    """The number of rounds at which evaluating takes about a tenth of the training time."""
    clients_a_round = np.mean(settings.method.cohort_sizes)
    trained = clients_a_round * partition.client_sizes.mean() * settings.training.local_epochs
    evaluated = len(partition.test) + len(partition.validation)
    return math.ceil(evaluated * _INFERENCE_COST / (trained * _EVALUATION_SHARE))


def _sharded(
    runner: Runner, method: Callable[..., np.ndarray], model: Any, rows: np.ndarray
) -> np.ndarray:
    shards = np.split(rows, range(_SHARD, len(rows), _SHARD))
    return np.concatenate(list(runner.map(method, ((model, shard) for shard in shards))))

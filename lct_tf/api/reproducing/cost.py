"""Estimates the cost of runs before they start."""

import functools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf import quiet
from lct_tf.api.reproducing.trials import Trial
from lct_tf.models.registry import ModelSpec
from lct_tf.process_pool import available_cores
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Execution

_OPERATIONS_A_MAC = 6  # Two forward, and four backward.
_EFFICIENCY = 0.3  # The share of peak matrix speed that LCT-1/1 reaches in docs/results.md.
_START_SECONDS = 15


def estimate(to_do: Mapping[Trial, RunConfig], execution: Execution) -> dict[str, Any]:
    examples = operations = 0.0
    for trial, config in to_do.items():
        settings = config.settings
        share = np.mean(settings.method.cohort_sizes) / (settings.partition.clients or 1)
        passes = settings.epochs_a_round * (settings.method.rounds - trial.rounds_done())
        examples += (left := float(config.training_images * share * passes))
        operations += left * _OPERATIONS_A_MAC * costs_of(config.model_spec)[1]
    busy = min(1, (execution.workers or available_cores()) / available_cores())
    seconds = operations and operations / (_EFFICIENCY * busy * _operations_a_second())
    return {
        "runs": len(to_do),
        "examples": round(examples),
        "operations": operations,
        "seconds": seconds + _START_SECONDS * len(to_do),
    }


def in_words(cost: Mapping[str, Any]) -> str:
    if not cost["runs"]:
        return "There is nothing to train."
    units = ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
    unit, length = next(each for each in units if cost["seconds"] >= 2 * each[1])
    return (
        f"To train: {cost['runs']:,} run{'s' * (cost['runs'] > 1)}, {cost['examples']:,} examples, "
        f"{cost['operations']:.1e} operations. On this processor very roughly "
        f"{float(format(cost['seconds'] / length, '.2g')):,.0f} {unit}."
    )


@functools.cache
def costs_of(spec: ModelSpec) -> tuple[int, int]:
    """Returns a model's numbers of parameters and MACs."""
    quiet.import_tensorflow()
    from lct_tf.models.cost import count_macs, count_parameters

    with quiet.muted_stderr():
        model = spec.build()
    return count_parameters(model), count_macs(model)


def _operations_a_second(side: int = 1024) -> float:
    matrix, times = np.ones((side, side), np.float32), []
    for _ in range(4):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)

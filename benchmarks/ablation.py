"""Variants of a recipe over several seeds, scored on a validation split alone.

    python -m benchmarks.ablation --dataset=cifar10 'Ours:' 'No momentum: server_momentum=0'

Variants are written as for `lct compare`. Nothing is exported, saved or tested, and the seeds are
not those of the published results.
"""

import statistics
import time
from typing import Any

from absl import app, flags

from benchmarks.federation import play_round, run_of
from lct_tf.settings.variants import variants_of
from lct_tf.stages import round_loop

_DATASET = flags.DEFINE_string("dataset", "cifar10", "As for lct federate.")
_EXAMPLES = flags.DEFINE_integer("examples", 150_000, "About so many are trained on in a run.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "From 100 upwards.")
_LAST = flags.DEFINE_integer("last", 1, "A run's score is the median of so many last rounds.")


def accuracy(**options: Any) -> float:
    scores = []
    with run_of(**options) as run:
        method = run.config.settings.method
        while run.rounds_done < method.rounds:
            play_round(run)
            if run.rounds_done > method.rounds - _LAST.value:
                scores.append(round_loop.accuracies(run, "validation")["validation_accuracy"])
    return float(statistics.median(scores))


def main(arguments: list[str]) -> None:
    shared: dict[str, Any] = {
        "dataset": _DATASET.value,
        "validation_fraction": 0.1,
        "engine": "direct",
    }
    shared["examples"] = _EXAMPLES.value
    for variant in variants_of(arguments[1:]):
        name, [changes] = variant.name, variant.candidates()
        started, seeds = time.perf_counter(), range(100, 100 + _SEEDS.value)
        found = [accuracy(**shared | {"beta": 0.1, "seed": seed} | changes) for seed in seeds]
        print(
            f"{name}: {statistics.mean(found):.2%} ({', '.join(f'{each:.1%}' for each in found)}), "
            f"{(time.perf_counter() - started) / len(found):.0f} s a run",
            flush=True,
        )


if __name__ == "__main__":
    app.run(main)

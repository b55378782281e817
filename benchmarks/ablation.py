"""The `fast` recipe with each part left out in turn, scored on a validation split alone.

    python -m benchmarks.ablation --dataset=cifar10

It trains on a small share of the data, so that a short run still makes many passes over it.
"""

import dataclasses
from typing import Any

import numpy as np
from absl import app, flags

from benchmarks.federation import play_round, run_of
from lct_tf.stages import round_loop

_DATASET = flags.DEFINE_string("dataset", "cifar10", "As for lct federate.")
_SHARE = flags.DEFINE_float("share", 0.08, "Of the training split; the rest is for validation.")
_PASSES = flags.DEFINE_float("passes", 15, "Over that share, in all rounds.")
_SEED = flags.DEFINE_integer("seed", 100, "For all runs alike.")

_ROUNDS = 30
_SCORED = 6000
_LEFT_OUT: dict[str, dict[str, Any]] = {
    "nothing": {},
    "server momentum": {"server_momentum": 0.0},
    "cosine decay": {"schedule": "constant"},
    "prior shift": {"prior_shift": False},
    "augmentation": {"shift": 0.0, "mirror": False},
    "weight decay": {"weight_decay": 0.0},
    "clipping": {"clip_norm": 0.0},
}


def accuracies(**changes: Any) -> list[float]:
    """Before and after the last round, which solves the last layer."""
    with run_of(
        dataset=_DATASET.value,
        validation_fraction=1 - _SHARE.value,
        beta=0.1,
        rounds=_ROUNDS,
        local_epochs=_PASSES.value / _ROUNDS,
        solve_head=True,
        seed=_SEED.value,
        engine="direct",
        **changes,
    ) as run:
        partition, scores = run.backend.partition, []
        rows = np.random.RandomState(0).permutation(partition.validation)[:_SCORED]
        run.backend.partition = dataclasses.replace(partition, validation=rows)
        while run.rounds_done < _ROUNDS:
            play_round(run)
            if run.rounds_done >= _ROUNDS - 1:
                scores.append(round_loop.accuracies(run, "validation")["validation_accuracy"])
    return scores


def main(_: list[str]) -> None:
    for part, changes in _LEFT_OUT.items():
        trained, solved = accuracies(**changes)
        print(f"Without {part}: {trained:.2%}; after the last round {solved:.2%}", flush=True)


if __name__ == "__main__":
    app.run(main)

"""The `fast` recipe with each part left out in turn, scored on a validation split alone.

    python -m benchmarks.ablation --dataset=cifar10

It trains on a small share of the data, so that a short run still makes many passes over it.
"""

from typing import Any

import numpy as np
from absl import app, flags

from benchmarks.federation import federation_of
from lct_tf.federated import evaluation
from lct_tf.federated.plan import global_weights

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
    with federation_of(
        dataset=_DATASET.value,
        validation_fraction=1 - _SHARE.value,
        beta=0.1,
        rounds=_ROUNDS,
        local_epochs=_PASSES.value / _ROUNDS,
        solve_head=True,
        seed=_SEED.value,
        engine="direct",
        **changes,
    ) as federation:
        rows = np.random.RandomState(0).permutation(federation.partition.validation)[:_SCORED]
        checkpoint, scores = federation.start(), []
        while checkpoint.round < _ROUNDS:
            checkpoint, _ = federation.run_round(checkpoint)
            if checkpoint.round >= _ROUNDS - 1:
                weights = global_weights(checkpoint.state)
                answers = evaluation.float_logits(federation.runner, weights, rows).argmax(axis=1)
                scores.append(float(np.mean(answers == federation.labels[rows])))
    return scores


def main(_: list[str]) -> None:
    for part, changes in _LEFT_OUT.items():
        trained, solved = accuracies(**changes)
        print(f"Without {part}: {trained:.2%}; after the last round {solved:.2%}", flush=True)


if __name__ == "__main__":
    app.run(main)

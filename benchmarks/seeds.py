"""Variants of `lct federate` over several seeds, each scored by its int8 file on the test split.

    python -m benchmarks.seeds --dataset=cifar10 'Ours: beta=0.1 examples=583000'

Variants are written as for `lct compare`. Finished runs in --out are kept.
"""

import statistics
from typing import Any

from absl import app, flags

import lct_tf
from lct_tf.configuration.naming import folder_name
from lct_tf.runs.folder import RunFolder
from lct_tf.settings.variants import variants_of

_DATASET = flags.DEFINE_string("dataset", "digits", "As for lct federate.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "From 0 upwards.")
_OUT = flags.DEFINE_string("out", "runs/seeds", "Holds the runs.")


def main(arguments: list[str]) -> None:
    for variant in variants_of(arguments[1:]):
        [options], results = variant.candidates(), []
        for seed in range(_SEEDS.value):
            given: dict[str, Any] = options | {
                "dataset": _DATASET.value,
                "seed": seed,
                "engine": "direct",
            }
            folder = RunFolder(f"{_OUT.value}/{folder_name(variant.name, sorted(given.items()))}")
            if not folder.result():
                lct_tf.federate(**given, progress=False, out=folder.path)
            results.append(folder.result() or {})
        first, accuracies = results[0], [100 * each["int8_accuracy"] for each in results]
        print(
            f"{variant.name}: {statistics.mean(accuracies):.2f}% "
            f"({', '.join(f'{each:.1f}' for each in accuracies)}), in float "
            f"{statistics.mean(each['float_accuracy'] for each in results):.2%}. Seed 0 has an AUC "
            f"of {first['auc']:.3f}, {first['rounds']} rounds, {first['examples_trained']:,} "
            f"examples, {first['uplink_bytes'] / 1e6:,.0f} MB sent and a file of "
            f"{first['int8_bytes']:,} bytes.",
            flush=True,
        )


if __name__ == "__main__":
    app.run(main)

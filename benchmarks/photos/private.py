"""Privacy for each image at three real sites, with and without a secure sum.

unshare -n sh -c 'ip link set lo up; python -m benchmarks.photos.private --dataset=DATA/flowers_all'

The noise never comes from the seed, so the figures differ from run to run.
"""

import statistics
from pathlib import Path

from absl import app, flags

from benchmarks.photos.subsets import at_sites
from benchmarks.sites.processes import run_at_sites
from lct_tf.runs.folder import RunFolder

_DATASET = flags.DEFINE_string("dataset", None, "A folder with a folder a class.", required=True)
_EPSILON = flags.DEFINE_float("epsilon", 4, "At delta 1e-5.")
_SECURE_SUM = flags.DEFINE_bool("secure_sum", True, "Lets the sites share the noise.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "From 0 upwards.")
_OUT = flags.DEFINE_string("out", "runs/private", "Holds all the runs.")


def main(_: list[str]) -> None:
    classes = sorted(each.name for each in Path(_DATASET.value).iterdir() if each.is_dir())
    serving = [f"--classes={','.join(classes)}", f"--epsilon={_EPSILON.value}"]
    serving += ["--recipe=photos", *["--secure_sum"] * _SECURE_SUM.value]
    accuracies = []
    for seed in range(_SEEDS.value):
        folder = Path(_OUT.value, f"{_EPSILON.value:g}-{_SECURE_SUM.value}-{seed}").resolve()
        if not (run := RunFolder(folder / "run")).result():
            run_at_sites(folder, at_sites(3, _DATASET.value, seed, folder), serving)
        result = run.result() or {}
        accuracies.append(result["int8_accuracy"])
        print(
            f"Seed {seed}: {result['test_accuracy']:.2%}, in int8 {accuracies[-1]:.2%}, "
            f"epsilon {result['epsilon']:.3f}"
        )
    print(f"Mean in int8: {statistics.mean(accuracies):.2%}")


if __name__ == "__main__":
    app.run(main)

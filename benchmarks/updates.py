"""A monthly update beside training afresh, on PneumoniaMNIST at three skewed sites.

    python -m benchmarks.updates --npz=pneumoniamnist.npz

The first run has a third of the training images, and the update all of them. In the second update,
a class is added: a twentieth of the scans, upside down.
"""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import lct_tf
from lct_tf.runs.folder import RunFolder

_NPZ = flags.DEFINE_string("npz", None, "MedMNIST's pneumoniamnist.npz.", required=True)
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "Each draws the sites and the first third.")
_SITE_SHARES = (0.6, 0.3, 0.1), (0.15, 0.3, 0.55)  # Of each class.


def write_data(folder: Path, seed: int) -> None:
    random = np.random.RandomState(seed)
    with np.load(_NPZ.value) as stored:
        whole = {key: stored[key].squeeze() for key in stored}
    sites = [random.choice(3, p=_SITE_SHARES[label]) for label in whole["train_labels"]]
    whole["train_client_ids"] = np.array(sites)
    early = random.rand(len(sites)) < 1 / 3
    np.savez(folder / "third.npz", **{k: a[early] if "train" in k else a for k, a in whole.items()})
    np.savez(folder / "whole.npz", **whole)
    for split in "train", "val", "test":
        turned = random.rand(len(whole[f"{split}_labels"])) < 1 / 20
        for key in [key for key in whole if key.startswith(split)]:
            added = whole[key][turned]
            added = (
                added[:, ::-1] if "images" in key else added * 0 + 2 if "labels" in key else added
            )
            whole[key] = np.concatenate([whole[key], added])
    np.savez(folder / "added.npz", **whole)


def measure(folder: Path, seed: int) -> dict[str, dict[str, float]]:
    write_data(folder, seed)
    cases: dict[str, dict[str, Any]] = {
        "first": {"dataset": folder / "third.npz"},
        "afresh": {"dataset": folder / "whole.npz"},
        "update": {"dataset": folder / "whole.npz", "start": folder / "first"},
        "added class": {"dataset": folder / "added.npz", "start": folder / "first"},
    }
    rows = {}
    for name, options in cases.items():
        result = lct_tf.federate(
            **options, seed=seed, engine="direct", progress=False, out=folder / name
        )
        rows[name] = {
            "examples": result.examples_trained,
            "validation": 100 * (result.validation_accuracy or 0),
            "test": 100 * result.test_accuracy,
            "last class's recall": 100
            * (RunFolder(result.folder).scores() or {})["by_class"][-1]["recall"],
        }
    return rows


def main(_: list[str]) -> None:
    by_seed = []
    for seed in map(int, _SEEDS.value):
        with tempfile.TemporaryDirectory() as scratch:
            by_seed.append(measure(Path(scratch), seed))
    for name, row in by_seed[0].items():
        for key in row:
            values = [each[name][key] for each in by_seed]
            each_seed = ", ".join(f"{value:.1f}" for value in values)
            print(f"{name}, {key}: {statistics.mean(values):,.2f} ({each_seed})")


if __name__ == "__main__":
    app.run(main)

"""A pneumonia model's confidence, threshold and doubt, on images that it has never seen.

    python -m benchmarks.defending --npz=pneumoniamnist.npz --unlike=flowers_all
    unshare -n sh -c 'ip link set lo up; python -m benchmarks.defending ... --at_sites'

A fifth of the training split is set aside as the test images, because the dataset's own test split
is from another distribution. That one is scored as new data. Finished runs in --out are kept.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import lct_tf
from benchmarks.sites.processes import run_at_sites
from lct_tf.runs.folder import RunFolder

_NPZ = flags.DEFINE_string("npz", None, "PneumoniaMNIST.", required=True)
_UNLIKE = flags.DEFINE_string("unlike", None, "A folder of other pictures.", required=True)
_SEEDS = flags.DEFINE_integer("seeds", 3, "Each draws the test images, the sites and the run.")
_AT_SITES = flags.DEFINE_boolean("at_sites", False, "Also train seed 0 at three real sites.")
_OUT = flags.DEFINE_string("out", "runs/defending", "Holds the data and the runs.")

_SHARES = (0.6, 0.3, 0.1), (0.15, 0.35, 0.5)  # Of each class, at the three sites.
_TARGET = 0.95


def write_data(out: Path, seed: int) -> None:
    """Writes all.npz, a file for each site, and shifted.npz."""
    stored, random = np.load(_NPZ.value), np.random.RandomState(seed)
    images, labels = (
        np.concatenate([stored[f"train_{kind}"], stored[f"val_{kind}"]])
        for kind in ("images", "labels")
    )
    splits = np.where(random.rand(len(labels)) < 0.2, "test", "train")
    splits[len(stored["train_labels"]) :] = "val"
    sites = np.array([f"site{random.choice(3, p=_SHARES[label])}" for [label] in labels])
    out.mkdir(parents=True, exist_ok=True)
    for name in "all", *np.unique(sites):
        columns = {"images": images, "labels": labels}
        columns |= {"client_ids": sites} if name == "all" else {}
        rows = {split: (splits == split) & ((sites == name) | (name == "all")) for split in splits}
        arrays = {f"{s}_{key}": each[rows[s]] for s in rows for key, each in columns.items()}
        np.savez(out / f"{name}.npz", **arrays)
    np.savez(out / "shifted.npz", images=stored["test_images"], labels=stored["test_labels"])


def confidence(scores: dict[str, Any]) -> str:
    return (
        f"accuracy {scores['accuracy']:.2%}, mean confidence {scores['mean_confidence']:.2%}, "
        f"calibration error {100 * scores['calibration_error']:.2f}, "
        f"unsure of {scores['unsure_share']:.1%} ({scores['unfamiliar_share']:.1%} unfamiliar)"
    )


def operating_point(run: RunFolder) -> str:
    scores = run.scores() or {}
    low, high = scores["intervals"]["sensitivity"]
    return (
        f"threshold {scores['rule']['operating_point']['threshold']:.4f}, sensitivity "
        f"{scores['sensitivity']:.2%} ({low:.2%} to {high:.2%}), "
        f"specificity {scores['specificity']:.2%}, "
        f"unsure of {scores['unsure_share']:.1%}"
    )


def measure(out: Path, seed: int) -> None:
    plain, tuned, real = (RunFolder(out / name) for name in ("plain", "tuned", "sites/run"))
    if not tuned.result():
        write_data(out, seed)
        lct_tf.federate(dataset=out / "all.npz", seed=seed, engine="direct", out=plain.path)
        lct_tf.export_run(shutil.copytree(plain.path, tuned.path), min_sensitivity=_TARGET)
    shifted = lct_tf.evaluate_run(plain.path, new_data=out / "shifted.npz")
    unlike = [bool(each["unsure"]) for each in lct_tf.predict(plain.model_file, _UNLIKE.value)]
    print(f"Seed {seed}, held out: {confidence(plain.scores() or {})}")
    print(f"  shifted: {confidence(shifted)}")
    print(f"  unlike: unsure of {np.mean(unlike):.2%} of {len(unlike):,}")
    print(f"  simulated: {operating_point(tuned)}", flush=True)
    if _AT_SITES.value and not seed:
        serving = ["--classes=0,1", f"--seed={seed}", f"--min_sensitivity={_TARGET}"]
        if not real.result():
            run_at_sites(out / "sites", sorted(out.glob("site?.npz")), serving, [])
        print(f"  at sites:  {operating_point(real)}", flush=True)


def main(_: list[str]) -> None:
    for seed in range(_SEEDS.value):
        measure(Path(_OUT.value).resolve() / f"seed-{seed}", seed)


if __name__ == "__main__":
    app.run(main)

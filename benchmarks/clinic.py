"""Writes a MedMNIST file out as a clinic would keep it, and checks that it reads back the same.

python -m benchmarks.clinic --npz=pneumoniamnist.npz --out=clinic
"""

import csv
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

import lct_tf

_NPZ = flags.DEFINE_string("npz", None, "A two-class file in MedMNIST's layout.", required=True)
_OUT = flags.DEFINE_string("out", None, "Gets scans/ and labels.csv.", required=True)

# For each class, the shares of the three sites: one sees mostly the well, and one the sick.
_SITES = ("north", "centre", "south")
_SHARES = ((0.6, 0.3, 0.1), (0.15, 0.35, 0.5))


def main(_: list[str]) -> None:
    original, out = dict(np.load(_NPZ.value)), Path(_OUT.value)
    (out / "scans").mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(0)
    rows: list[tuple[str, int, str, str]] = []
    for split in "train", "val", "test":
        for image, [label] in zip(
            original[f"{split}_images"], original[f"{split}_labels"], strict=True
        ):
            name = f"{len(rows)}.png"
            Image.fromarray(image).save(out / "scans" / name)
            rows.append((name, label, random.choice(_SITES, p=_SHARES[label]), split))
    with (out / "labels.csv").open("w", newline="") as file:
        shuffled = (rows[number] for number in random.permutation(len(rows)))
        csv.writer(file).writerows([("file", "label", "site", "split"), *shuffled])

    lct_tf.describe_data(dataset=out / "scans", labels=out / "labels.csv", save=out / "read.npz")
    read = np.load(out / "read.npz")
    for key, array in original.items():
        np.testing.assert_array_equal(read[key].squeeze(), array.squeeze(), err_msg=key)
    print(f"All {len(original)} arrays of {len(rows):,} images read back the same.")


if __name__ == "__main__":
    app.run(main)

"""Three real sites beside the simulation: accuracy, and the bytes that cross the wire.

unshare -n sh -c 'ip link set lo up; python -m benchmarks.sites.parity --dataset=fashion_mnist'

Each site gets a simulated client's training images and a third of the test images. Finished runs
in --out are not repeated.
"""

import re
import statistics
from pathlib import Path

import numpy as np
from absl import app, flags

import lct_tf
from benchmarks.sites.processes import run_at_sites
from lct_tf.data.loading import load_dataset
from lct_tf.runs.folder import RunFolder

_DATASET = flags.DEFINE_string("dataset", "fashion_mnist", "As for lct federate.")
_OUT = flags.DEFINE_string("out", "runs/parity", "Holds all the runs.")

_CASES = {
    "consent": ([], ["--consent=feature_sums"]),
    "secure sum": (["--secure_sum"], []),
    "6 bits": (["--compression_bits=6"], ["--consent=feature_sums"]),
}


def write_sites(run: RunFolder, out: Path) -> list[Path]:
    dataset, partition = load_dataset(run.config().settings.data), run.partition()
    images, paths = dataset.image_file.map(), [out / f"site{n}.npz" for n in range(3)]
    for number, path in enumerate(paths):
        splits = {"train": partition.share(number, 0).rows, "test": partition.test[number::3]}
        arrays = {f"{split}_images": images[rows] for split, rows in splits.items()}
        arrays |= {f"{split}_labels": dataset.labels[rows] for split, rows in splits.items()}
        if not path.exists():
            np.savez(path, **arrays)
    return paths


def show(title: str, run: RunFolder, more: str = "") -> None:
    result, head = run.result() or {}, run.history()[-1].get("head")
    accuracies = f"{result['test_accuracy']:.2%}, in int8 {result['int8_accuracy']:.2%}"
    print(f"{title}: {accuracies}, with the {head} last layer{more}", flush=True)


def main(_: list[str]) -> None:
    out = Path(_OUT.value).resolve()
    if not (simulated := RunFolder(out / "simulated")).result():
        lct_tf.federate(
            dataset=_DATASET.value, recipe="fast-1", clients=3, beta=0.1, out=simulated.path
        )
    show("Simulation", simulated)
    data = write_sites(simulated, out)
    classes = f"--classes={','.join(map(str, range(len(simulated.config().class_names))))}"
    for title, (serving, joining) in _CASES.items():
        if not (run := RunFolder(out / title / "run")).result():
            run_at_sites(out / title, data, [classes, "--recipe=fast-1", *serving], joining)
        log = (out / title / "site0" / "sent.log").read_text().replace(",", "")
        sizes = map(int, re.findall(r"(\d+) bytes.*\n(?: +secure sum.*\n)? +train:", log))
        show(f"Sites, {title}", run, f"; an update is {statistics.median(sizes):,.0f} bytes")


if __name__ == "__main__":
    app.run(main)

"""What a round across real sites costs beyond its training: ours, and plain Flower's.

unshare -n sh -c 'ip link set lo up; python -m benchmarks.sites'

Each site has 32 training images, and the model is lct-fast. Ours is the whole round, its few
milliseconds of training included.
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.sites import plain_flower
from benchmarks.sites.processes import run_at_sites
from lct_tf.runs.folder import RunFolder

_SITES = flags.DEFINE_integer("sites", 3, "How many.")
_ROUNDS = flags.DEFINE_integer("rounds", 4, "How many, of which the first is not counted.")


def our_seconds(folder: Path, *more: str) -> list[float]:
    folder.mkdir()
    images = np.random.RandomState(0).randint(256, size=(40, 28, 28), dtype=np.uint8)
    np.savez(folder / "data.npz", images=images, labels=np.arange(40) % 2)
    run = "--classes=0,1", f"--rounds={_ROUNDS.value}", "--local_epochs=1", "--nosolve_head"
    run_at_sites(folder, [folder / "data.npz"] * _SITES.value, [*run, "--recipe=fast-1", *more])
    return [record["seconds"] for record in RunFolder(folder / "run").metrics.read()]


def main(_: list[str]) -> None:
    def show(title: str, seconds: list[float]) -> None:
        print(f"{title}: {statistics.median(seconds[1:]):.2f} s a round", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        show("lct-tf", our_seconds(Path(scratch, "ours")))
        show("lct-tf, --secure_sum", our_seconds(Path(scratch, "secure"), "--secure_sum"))
        (theirs := Path(scratch, "theirs")).mkdir()
        show("Plain Flower", plain_flower.overhead_seconds(_SITES.value, _ROUNDS.value, theirs))


if __name__ == "__main__":
    app.run(main)

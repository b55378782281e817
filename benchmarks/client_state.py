"""What a round of SCAFFOLD costs early and late, as more and more clients have state.

python -m benchmarks.client_state

A round lasts from one checkpoint to the next, and its bytes are those of all files that it wrote.
"""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
from absl import app

from benchmarks.scale import write_population
from lct_tf.api.training import trained_run
from lct_tf.runs.checkpoints import Checkpoints

_CLIENTS, _ROUNDS = 3000, 110


def main(_: list[str]) -> None:
    save, marks = Checkpoints.save, []

    def save_and_mark(*arguments: Any) -> None:
        save(*arguments)
        marks.append((time.perf_counter(), psutil.Process().io_counters().write_bytes / 1e6))

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(Checkpoints, "save", save_and_mark),
    ):
        write_population(data := Path(scratch, "data.npz"), _CLIENTS)
        options = {"algorithm": "scaffold", "clients_per_round": "10", "rounds": _ROUNDS}
        options |= {"local_epochs": 1.0, "batch_size": 16, "evaluate_every": _ROUNDS}
        options |= {"recipe": "fast-1"}
        with trained_run(options | {"dataset": str(data), "out": f"{scratch}/run"}):
            pass
    costs = np.diff(marks, axis=0)
    for first, last in (2, 2), (100, 100), (2, 11), (91, 100):
        seconds, megabytes = np.median(costs[first - 2 : last - 1], axis=0)
        title = f"Round {first}" if first == last else f"Median of rounds {first} to {last}"
        print(f"{title}: {seconds:.3f} s, {megabytes:.2f} MB written")


if __name__ == "__main__":
    app.run(main)

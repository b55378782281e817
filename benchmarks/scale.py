"""The time and memory of a round, as the population and the cohort grow.

python -m benchmarks.scale
"""

import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app

import lct_tf
from benchmarks.federation import play_round, run_of
from benchmarks.memory import own_memory, peak_memory

_IMAGES_A_CLIENT = 16
_CASES = ((340, 10, 30), (3_400, 10, 30), (34_000, 10, 30), (34_000, 1_000, 1))


def write_population(path: Path, clients: int) -> None:
    random, count = np.random.RandomState(0), clients * _IMAGES_A_CLIENT
    images = random.randint(256, size=(count, 28, 28), dtype=np.uint8)
    labels = random.randint(10, size=count)
    train = {"train_images": images, "train_labels": labels}
    test = {"test_images": images[:100], "test_labels": labels[:100]}
    np.savez(path, **train, **test, train_client_ids=np.arange(count) // _IMAGES_A_CLIENT)
    lct_tf.describe_data(dataset=path)  # Fills the cache.


def measure(path: Path, cohort: int, rounds: int) -> None:
    options = {"clients_per_round": cohort, "rounds": 100, "local_epochs": 1, "batch_size": 16}
    with run_of(dataset=path, recipe="fast-1", **options) as run, peak_memory(own_memory) as peak:
        seconds, clients = [], len(run.backend.partition.client_names)
        for _ in range(rounds):
            started = time.perf_counter()
            play_round(run)
            seconds.append(time.perf_counter() - started)
    print(
        f"{cohort:,} of {clients:,} clients: {statistics.median(seconds):.3f} s a round, "
        f"{peak() / 1e6:.0f} MB outside mapped files",
        flush=True,
    )


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for clients, cohort, rounds in _CASES:
            path = Path(scratch, f"{clients}.npz")
            if not path.exists():
                write_population(path, clients)
            # A new process, so that one case's memory does not count in the next.
            case = multiprocessing.get_context("spawn").Process(
                target=measure, args=(path, cohort, rounds)
            )
            case.start()
            case.join()
            if case.exitcode:
                raise SystemExit(1)


if __name__ == "__main__":
    app.run(main)

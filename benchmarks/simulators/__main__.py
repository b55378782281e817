"""Examples a second under each simulator, and the limit that the machine's matrix products set.

    python -m benchmarks.simulators --current=.venv-current/bin/python

Run it on the TFF stack; the current stack needs `flwr[simulation]` as well. The rivals train the
model as written with Keras's own layers; Flower also with ours, to show where the gain comes from.
Every simulator runs in a network namespace of its own, since two of them open ports. Ray's workers
are niced, so Flower seems to hang if anything else is running.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

import lct_tf
from benchmarks.bare_steps import product_rate
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.federated.runner import worker_environment

_CIFAR = flags.DEFINE_string("cifar10", "cifar10", "As for --dataset.")
_FEMNIST = flags.DEFINE_string("femnist", "femnist", "As for --dataset.")
_CURRENT = flags.DEFINE_string("current", None, "The current stack's Python.", required=True)
_IMAGES = flags.DEFINE_integer("images", 256, "For each CIFAR-10 client.")

_ISOLATED = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
_STAY_HOME = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def write_load(path: Path, clients: int, most_images: int, **options: str) -> dict[str, int]:
    """Writes the first clients of a partition, and gives the model's shape."""
    config, dataset = configure(options)
    partition = divide(dataset, config.settings).partition
    held = [partition.share(client, 0).rows[:most_images] for client in range(clients)]
    rows, images = np.concatenate(held), dataset.image_file.map()
    np.savez(
        path,
        train_images=images[rows],
        train_labels=dataset.labels[rows],
        train_client_ids=np.repeat(np.arange(clients), list(map(len, held))),
        test_images=images[:1],
        test_labels=dataset.labels[:1],
        class_names=dataset.class_names,
    )
    side, _, channels = dataset.image_shape
    return {"image_size": side, "channels": channels, "classes": len(dataset.class_names)}


def rate_of(python: str, module: str, layers: str, load: Path, batch_size: int) -> float:
    command = [python, "-m", f"benchmarks.simulators.{module}", str(load), str(batch_size), layers]
    # TFF runs its clients as threads of one process, so it keeps all cores.
    tuning = {"TF_ENABLE_ONEDNN_OPTS": "1"} if module == "stock_tff" else worker_environment()
    done = subprocess.run(
        [*_ISOLATED, "sh", "-c", 'ip link set lo up && "$@"', "sh", *command],
        env=os.environ | _STAY_HOME | tuning,
        capture_output=True,
        text=True,
        timeout=900,
    )
    if not (match := re.search(r"RATE (\S+)", done.stdout)):
        raise RuntimeError(f"{module} failed:\n{done.stderr[-3000:]}")
    return float(match[1])


def main(_: list[str]) -> None:
    flops = product_rate()
    print(f"Matrix products on all cores: {flops / 1e9:.0f} GFLOP/s")
    simulators = {
        "lct-tf, TFF stack": (sys.executable, "ours", "ours"),
        "lct-tf, current stack": (_CURRENT.value, "ours", "ours"),
        "Flower": (_CURRENT.value, "tuned_flower", "keras"),
        "TFF": (sys.executable, "stock_tff", "keras"),
        "Flower with our layers": (_CURRENT.value, "tuned_flower", "ours"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, batch_size, clients, most_images, options in (
            ("CIFAR-10", 64, 10, _IMAGES.value, {"dataset": _CIFAR.value, "partition": "iid"}),
            ("FEMNIST", 16, 20, 10**6, {"dataset": _FEMNIST.value}),
        ):
            load = Path(scratch, f"{name}.npz")
            [model] = lct_tf.list_models(
                "lct-1/1", **write_load(load, clients, most_images, **options)
            )
            # A step is three passes of two operations for each multiply-accumulate.
            print(f"{name}, limit: {flops / (6 * model['macs']):.0f} images/s")
            for title, simulator in simulators.items():
                rate = rate_of(*simulator, load, batch_size)
                print(f"{name}, {title}: {rate:.0f} images/s", flush=True)


if __name__ == "__main__":
    app.run(main)

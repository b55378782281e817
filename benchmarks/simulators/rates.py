"""Examples a second under each simulator, and the limit that the machine's matrix products set."""

import dataclasses
import sys
from pathlib import Path

import lct_tf
from benchmarks.bare_steps import product_rate
from benchmarks.simulators.launching import figures_of
from benchmarks.simulators.load import Load, write_clients


def compare(current: str, cifar10: str, femnist: str, images: int, scratch: Path) -> None:
    flops = product_rate()
    print(f"Matrix products on all cores: {flops / 1e9:.0f} GFLOP/s")
    simulators = {
        "lct-tf, TFF stack": (sys.executable, "ours", True),
        "lct-tf, current stack": (current, "ours", True),
        "Flower": (current, "tuned_flower", False),
        "TFF": (sys.executable, "stock_tff", False),
        "Flower with our layers": (current, "tuned_flower", True),
    }
    for name, batch_size, clients, most_images, options in (
        ("CIFAR-10", 64, 10, images, {"dataset": cifar10, "partition": "iid"}),
        ("FEMNIST", 16, 20, None, {"dataset": femnist}),
    ):
        load = Load(str(scratch / f"{name}.npz"), batch_size)
        shape = write_clients(load.path, clients, most_images, options)
        [model] = lct_tf.list_models("lct-1/1", **shape)
        # A step is three passes of two operations for each multiply-accumulate.
        print(f"{name}, limit: {flops / (6 * model['macs']):.0f} images/s")
        for title, (python, module, has_our_layers) in simulators.items():
            own = dataclasses.replace(load, has_our_layers=has_our_layers)
            [rate] = figures_of(python, module, own, seconds=900)
            print(f"{name}, {title}: {rate:.0f} images/s", flush=True)

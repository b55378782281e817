"""lct-tf against Flower and stock TFF: examples a second, and the wall time to 70% on CIFAR-10.

    python -m benchmarks.simulators --current=.venv-current/bin/python

Run it on the TFF stack; the current stack needs `flwr[simulation]` as well. The rivals train the
model as written with Keras's own layers; Flower also with ours, to show where the gain comes from.
Ray's workers are niced, so Flower seems to hang if anything else is running.
"""

import tempfile
from pathlib import Path

from absl import app, flags

from benchmarks.simulators import race, rates

_CIFAR = flags.DEFINE_string("cifar10", "cifar10", "As for --dataset.")
_FEMNIST = flags.DEFINE_string("femnist", "femnist", "As for --dataset.")
_CURRENT = flags.DEFINE_string("current", None, "The current stack's Python.", required=True)
_PARTS = flags.DEFINE_multi_enum("part", ["rates", "race"], ["rates", "race"], "May be repeated.")
_IMAGES = flags.DEFINE_integer("images", 256, "For each CIFAR-10 client, in the rates.")
_MINUTES = flags.DEFINE_float("minutes", 60, "The most that each side gets in the race.")


def main(_: list[str]) -> None:
    current, cifar10 = str(_CURRENT.value), _CIFAR.value
    with tempfile.TemporaryDirectory() as scratch:
        if "rates" in _PARTS.value:
            rates.compare(current, cifar10, _FEMNIST.value, _IMAGES.value, Path(scratch))
        if "race" in _PARTS.value:
            race.run(current, cifar10, _MINUTES.value, Path(scratch))


if __name__ == "__main__":
    app.run(main)

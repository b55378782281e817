"""The work of every simulator: LCT-1/1, Adam, one local epoch, all clients each round."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lct_tf.models.registry import ModelSpec
from lct_tf.settings import ModelSettings

ROUNDS = 3  # The first warms up, and is not counted.
LEARNING_RATE = 1e-3


@dataclasses.dataclass(frozen=True)
class Load:
    path: str
    batch_size: int
    has_our_layers: bool

    @classmethod
    def from_arguments(cls) -> "Load":
        return cls(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "ours")

    def clients(self) -> list[tuple[np.ndarray, np.ndarray]]:
        stored = dict(np.load(self.path))
        owners = stored["train_client_ids"]
        return [
            (stored["train_images"][owners == each], stored["train_labels"][owners == each])
            for each in np.unique(owners)
        ]

    def model(self) -> Any:
        from benchmarks.simulators import stock_model

        stored = np.load(self.path)
        shape, classes = stored["test_images"].shape[1:], len(stored["class_names"])
        if self.has_our_layers:
            return ModelSpec(ModelSettings(), shape, classes).build()
        return stock_model.build(shape, classes)

    def report(self, round_ends: Sequence[float]) -> None:
        examples = len(np.load(self.path)["train_labels"]) * (ROUNDS - 1)
        print(f"RATE {examples / (round_ends[-1] - round_ends[-ROUNDS])}", flush=True)

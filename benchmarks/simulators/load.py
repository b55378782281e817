"""The work of every simulator: LCT-1/1, Adam, all clients each round."""

import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import ModelSettings


@dataclasses.dataclass(frozen=True)
class Load:
    path: str
    batch_size: int
    has_our_layers: bool = False
    rounds: int = 3
    local_epochs: int = 1
    learning_rate: float = 1e-3
    label_smoothing: float = 0.1
    is_race: bool = False  # Each round's test accuracy is reported, instead of the rate.

    @classmethod
    def from_arguments(cls) -> "Load":
        return cls(**json.loads(sys.argv[1]))

    def as_argument(self) -> str:
        return json.dumps(dataclasses.asdict(self))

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

    def accuracy(self, weights: list[np.ndarray]) -> float:
        stored, model = np.load(self.path), self.model()
        model.set_weights(weights)
        logits = model.predict(stored["test_images"].astype(np.float32), verbose=0)
        return float(np.mean(logits.argmax(axis=1) == stored["test_labels"]))

    def rate(self, round_ends: Sequence[float]) -> float:
        """Gives examples a second. The first round warms up, and is not counted."""
        examples = len(np.load(self.path)["train_labels"]) * self.local_epochs * (self.rounds - 1)
        return examples / (round_ends[-1] - round_ends[-self.rounds])


def report(figure: float) -> None:
    print(f"FIGURE {figure}", flush=True)


def write_clients(
    path: str, clients: int, most_images: int | None, options: dict[str, Any]
) -> dict[str, int]:
    """Writes the first clients of a partition with the test images, and gives the model's shape."""
    config, dataset = configure(options)
    partition = divide(dataset, config.settings).partition
    held = [partition.share(client, 0).rows[:most_images] for client in range(clients)]
    rows, images = np.concatenate(held), dataset.image_file.map()
    np.savez(
        path,
        train_images=images[rows],
        train_labels=dataset.labels[rows],
        train_client_ids=np.repeat(np.arange(clients), list(map(len, held))),
        test_images=images[partition.test],
        test_labels=dataset.labels[partition.test],
        class_names=dataset.class_names,
    )
    side, _, channels = dataset.image_shape
    return {"image_size": side, "channels": channels, "classes": len(dataset.class_names)}

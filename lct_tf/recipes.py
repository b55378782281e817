"""Recipes: the defaults that a run takes for whatever was not given."""

import dataclasses
import re
from typing import Any


@dataclasses.dataclass(frozen=True)
class _Protocol:
    """One dataset's column of the OnDev-LCT paper's settings."""

    learning_rate: float
    central_epochs: int
    central_batch_size: int
    rounds_of_10_clients: int
    rounds_of_more_clients: int
    local_epochs: int
    batch_size: int


_MNIST = _Protocol(1e-3, 50, 128, 30, 60, 3, 64)
_CIFAR_100 = _Protocol(5e-3, 200, 128, 60, 100, 5, 64)

# Keyed by how the dataset's name starts, once all but its letters and digits are dropped.
_PROTOCOLS = {
    "cifar100": _CIFAR_100,
    "imagenet": _CIFAR_100,
    "cifar10": _Protocol(3e-3, 200, 128, 60, 100, 5, 64),
    "fashion": _Protocol(3e-3, 50, 128, 30, 60, 3, 64),
    "emnist": _Protocol(3e-3, 50, 256, 30, 60, 3, 128),
    "femnist": _Protocol(1e-3, 50, 128, 120, 120, 3, 16),  # Central figures as for MNIST.
}

# What the recipes decide, so that `--help` shows no fixed default for it.
DECIDED = ("learning_rate", "batch_size", "local_epochs", "rounds", "clients_per_round")


def paper_recipe(dataset_name: str, clients: int, central: bool) -> dict[str, Any]:
    """The paper's settings for this dataset; its MNIST settings for data that it does not use."""
    name = re.sub("[^a-z0-9]", "", dataset_name.lower())
    protocol = next((found for key, found in _PROTOCOLS.items() if name.startswith(key)), _MNIST)
    if central:
        return {
            "learning_rate": protocol.learning_rate,
            "batch_size": protocol.central_batch_size,
            "rounds": protocol.central_epochs,
            "clients_per_round": "1",
        }
    return {
        "learning_rate": protocol.learning_rate,
        "batch_size": protocol.batch_size,
        "local_epochs": protocol.local_epochs,
        "rounds": (
            protocol.rounds_of_10_clients if clients <= 10 else protocol.rounds_of_more_clients
        ),
        "clients_per_round": str(min(clients, 10)),
    }

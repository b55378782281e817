"""The recipe `paper`: the protocol of the OnDev-LCT paper, which is FedAvg with Adam."""

import re
from typing import NamedTuple

from lct_tf.recipes.facts import MOST_A_ROUND, RunFacts, Table


class _Protocol(NamedTuple):
    """One dataset's column of the OnDev-LCT paper's settings."""

    learning_rate: float
    central_epochs: int
    central_batch_size: int
    rounds_of_10_clients: int
    rounds_of_more_clients: int
    local_epochs: int
    batch_size: int


_CIFAR_100 = _Protocol(5e-3, 200, 128, 60, 100, 5, 64)
_PROTOCOLS = {  # By how the dataset's name starts; the first that fits.
    "cifar100": _CIFAR_100,
    "imagenet": _CIFAR_100,
    "cifar10": _Protocol(3e-3, 200, 128, 60, 100, 5, 64),
    "fashion": _Protocol(3e-3, 50, 128, 30, 60, 3, 64),
    "emnist": _Protocol(3e-3, 50, 256, 30, 60, 3, 128),
    "femnist": _Protocol(1e-3, 50, 128, 120, 120, 3, 16),  # Central figures as for MNIST.
    "": _Protocol(1e-3, 50, 128, 30, 60, 3, 64),  # MNIST, and whatever the paper does not use.
}
_BASELINE_RATES = {  # By how the model's name starts, and then the dataset's.
    "resnet": {"femnist": 1e-3, "": 5e-3},
    "mobilenet": {"mnist": 3e-3, "femnist": 3e-3, "": 5e-3},
}
_TRANSFORMER_OPTIMIZER = {"optimizer": "adamw", "learning_rate": 1e-3, "weight_decay": 1e-4}


def paper(facts: RunFacts) -> Table:
    """Returns what depends on the data or the model. The rest are the options' own defaults."""
    protocol = next(each for name, each in _PROTOCOLS.items() if facts.is_named(name))
    if facts.is_central:
        length = {"rounds": protocol.central_epochs, "batch_size": protocol.central_batch_size}
    else:
        rounds = (
            protocol.rounds_of_more_clients if facts.clients > 10 else protocol.rounds_of_10_clients
        )
        length = {
            "rounds": rounds,
            "local_epochs": protocol.local_epochs,
            "batch_size": protocol.batch_size,
        }
    cohort = min(facts.clients, MOST_A_ROUND)
    return length | _paper_optimizer(facts, protocol) | {"clients_per_round": cohort}


def _paper_optimizer(facts: RunFacts, protocol: _Protocol) -> Table:
    model = facts.given.get("model", "")
    if facts.starts_from:  # A checkpoint goes by its own name, without its owner's.
        model = re.sub("^.*/(?=[A-Za-z])", "", model)
    if model.startswith(("vit", "deit", "swin", "cct", "hybrid", "mobilevit", "edgenext")):
        return _TRANSFORMER_OPTIMIZER
    for family, rates in _BASELINE_RATES.items():
        if model.startswith(family):
            return {"learning_rate": next(r for name, r in rates.items() if facts.is_named(name))}
    return {"learning_rate": protocol.learning_rate}

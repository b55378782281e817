"""The recipe `photos`: a pre-trained network gets a solved head, and is then fine-tuned."""

import math
from collections.abc import Mapping
from typing import Any

from lct_tf.recipes.facts import RunFacts, Table, distilling, rounded
from lct_tf.settings import AggregationSettings
from lct_tf.settings.algorithms import known_traits

PHOTO_MODEL, DEFAULT_BACKBONE = "lct-photos", "tiny"

_MOST_GRADIENTS, _STEPS = 30, 60
_FINE_TUNING: Table = {
    "dropout": 0.0,
    "algorithm": "fedsgd",
    "batch_size": 32,
    "optimizer": "adam",
    "learning_rate": 0.006,
    "server_momentum": 0.5,
    "schedule": "cosine",
}


def before_reading(given: Mapping[str, Any]) -> Table:
    """Returns the defaults that decide how the data is read and split."""
    has_backbone = given.get("model", PHOTO_MODEL).startswith(PHOTO_MODEL)
    is_brief = given.get("epsilon") or given.get("rounds") == 1
    head_only = given.get("head_only", bool(is_brief or not has_backbone))
    is_personal = known_traits(given.get("algorithm", "")).get("personal")
    # Choosing by validation would get past a private run's accounting.
    chooses = not (head_only or is_brief or is_personal or given.get("noise_multiplier"))
    model = {"model": PHOTO_MODEL, "backbone": DEFAULT_BACKBONE} if has_backbone else {}
    return model | {"head_only": head_only, "keep": "better" if chooses else "last"}


def photos(facts: RunFacts) -> Table:
    given, images, cohort = facts.given, facts.images, facts.cohort(_MOST_GRADIENTS)
    may_solve = given.get("solve_head", True) and not AggregationSettings.pick(given).is_guarded
    solves = given.get("solve_first", may_solve)
    is_frozen = given.get("head_only") or given.get("epsilon")
    budget = min(max(min(5 * images, 12_000), images), 60_000)
    steps = math.ceil(budget / images) if facts.is_central else _STEPS
    rounds = given.get("rounds", 1 if solves and is_frozen else steps + solves)
    fraction = rounded(min(budget / steps / facts.held_by(cohort), 1))
    table = _FINE_TUNING | {
        "rounds": rounds,
        "clients_per_round": cohort,
        "local_fraction": 1.0 if is_frozen or facts.is_central else fraction,
        "warmup_rounds": rounds // 12,
        "solve_first": solves,
        "label_smoothing": facts.label_smoothing,
        "mirror": not is_frozen,
    }
    if facts.is_central:
        table |= {"learning_rate": 0.003, "warmup_rounds": 0}
    if is_frozen and given.get("client_runtime") == "litert":
        table["algorithm"] = "fedavg"
    return table | distilling(facts, math.ceil(rounds * table["local_fraction"]))

"""The recipes `fast` and `fast-1`, which train small models from scratch."""

import math
import re

from lct_tf import user_code
from lct_tf.recipes.facts import ROUND_SIZES, RunFacts, Table, distilling, rounded
from lct_tf.settings import AggregationSettings
from lct_tf.settings.algorithms import known_traits

FAST_MODEL, BATCH_NORM_MODEL = "lct-fast-2", "lct-fast"

_LOCAL_STEPS: Table = {
    "dropout": 0.0,
    "algorithm": "fedavgm",
    "batch_size": 32,
    "optimizer": "sgd",
    "momentum": 0.9,
    "schedule": "cosine",
    "weight_decay": 0.001,
    "grad_clip_norm": 2.0,
    "label_smoothing": 0.0,
    "prior_shift": True,
}
_MUON: Table = {
    "algorithm": "muon",
    "local_epochs": 1.0,
    "batch_size": 64,
    "schedule": "trapezoid",
    "warmup_rounds": 3,
    "solve_head": False,
    "prior_shift": False,
    "frozen_rounds": 0,
}
_FINE_TUNING: Table = {"algorithm": "fedavg", "rounds": 10, "local_epochs": 1.0, "frozen_rounds": 0}

_USUAL_STEPS, _USUAL_BUDGET = 120, 150_000  # Muon's rate and momentum are for so many steps.
_MUON_RATE, _MUON_MOMENTUM = 0.08, 0.7
_SMALLEST_ROUND, _CENTRAL_BATCHES = 200, (16, 512)
_UPDATE_BUDGET, _UPDATE_RATE = 0.4, 0.5  # As shares of a run's from scratch.


def fast(facts: RunFacts) -> Table:
    """Gives Muon on a model without BatchNorm, or local steps for an algorithm that takes them."""
    given, algorithm = facts.given, facts.given.get("algorithm")
    needs_norms = known_traits(str(algorithm)).get("local_norms")
    table = fast_1(facts) | {"model": BATCH_NORM_MODEL if needs_norms else FAST_MODEL}
    if given.get("model", table["model"]) == FAST_MODEL:
        table |= {"normalization": "batch", "frozen_rounds": 0}  # It has no statistics.
    if facts.is_central:
        return table if facts.starts_from == "checkpoint" else table | _central(facts)
    takes_muon = algorithm == "muon" or not (algorithm or facts.starts_from == "checkpoint")
    return table | _federated_muon(facts) if takes_muon else table


def _federated_muon(facts: RunFacts) -> Table:
    """Each round is one step, which gains nothing from a second pass over a client's images."""
    given, budget, held = facts.given, _muon_budget(facts), facts.held_by(facts.cohort())
    rounds = _steps_for(budget)
    if given.get("examples"):
        rounds = max(rounds, math.floor(budget / held))
    elif given.keys() & ROUND_SIZES:
        rounds = _USUAL_STEPS
    fraction = 1.0 if "local_epochs" in given else min(rounded(0.99 * budget / rounds / held), 1)
    rate, momentum = _muon_step(facts, rounds)
    # Under skew, a client's own BatchNorm statistics differ from those that the model ships with.
    # The default model has none, and the paper's LCTs gain nothing from freezing theirs.
    is_unaffected = re.fullmatch(rf"{FAST_MODEL}|lct-\d/\d", given.get("model", FAST_MODEL))
    freezes = not is_unaffected and facts.can_freeze and not given.get("noise_multiplier")
    return _MUON | {
        "rounds": rounds,
        "frozen_rounds": given.get("rounds", rounds) // 2 * freezes,
        "local_fraction": fraction,
        "server_learning_rate": rate,
        "server_momentum": momentum,
        "label_smoothing": facts.label_smoothing,
    }


def _central(facts: RunFacts) -> Table:
    """Another --optimizer keeps the rate, decay and batch that `fast_1` has for it."""
    epochs = min(math.ceil(_muon_budget(facts) / facts.images), 100)
    table = _MUON | {"rounds": epochs, "warmup_rounds": 0, "label_smoothing": facts.label_smoothing}
    if facts.given.get("optimizer", "muon") != "muon":
        return table | {"batch_size": _LOCAL_STEPS["batch_size"]}
    length = facts.given.get("rounds", epochs) if facts.has_fixed_length else epochs
    examples, (smallest, largest) = length * facts.images, _CENTRAL_BATCHES
    batch_size = min(max(examples // _steps_for(examples), smallest), largest)
    rate, momentum = _muon_step(facts, examples / facts.given.get("batch_size", batch_size))
    return table | {
        "batch_size": batch_size,
        "optimizer": "muon",
        "learning_rate": rate,
        "momentum": momentum,
        "weight_decay": 0.0,
    }


def _budget(facts: RunFacts) -> int:
    usual = min(max(60 * facts.images, 30_000), 3_000_000 if facts.has_colour else 540_000)
    return facts.given.get("examples") or usual


def _muon_budget(facts: RunFacts) -> float:
    is_update = facts.starts_from and not facts.given.get("examples")
    return _budget(facts) * (_UPDATE_BUDGET if is_update else 1)


def _steps_for(examples: float) -> int:
    """A larger budget is best spent on more steps and on larger ones alike."""
    steps = _USUAL_STEPS * max(examples / _USUAL_BUDGET, 1) ** (2 / 3)
    return max(round(min(steps, examples / _SMALLEST_ROUND)), 1)


def _muon_step(facts: RunFacts, steps: float) -> tuple[float, float]:
    """Returns the rate and the momentum. More steps want smaller and smoother ones."""
    scale = math.sqrt(min(_USUAL_STEPS / steps, 1))
    rate = _MUON_RATE * scale * (_UPDATE_RATE if facts.starts_from else 1)
    return rounded(rate), rounded(min(1 - (1 - _MUON_MOMENTUM) * scale, 0.95))


def fast_1(facts: RunFacts) -> Table:
    """Gives local steps of SGD on a model with BatchNorm, and remedies for label skew."""
    given, cohort, budget = facts.given, facts.cohort(), _budget(facts)
    is_sampled, ends = cohort < facts.clients, facts.has_fixed_length
    rounds = 120 if is_sampled or budget > 1_000_000 else 30
    epochs = min(rounded(0.99 * budget / rounds / facts.held_by(cohort)), 5)
    if facts.is_central:
        rounds, epochs = min(math.ceil(budget / facts.images), 100), 1
    length = given.get("rounds", rounds) if ends else rounds
    aggregation = AggregationSettings.pick(given)
    # The sums for the last layer would get past every guard, and a user's model may have none.
    may_solve = not (aggregation.is_guarded or user_code.is_named(given.get("model", "")))
    # A small client normalises its own style away, which the global statistics cannot.
    freezes = is_sampled and facts.can_freeze
    needs_groups = aggregation.is_private and not given.get("head_only")
    table = _LOCAL_STEPS | {
        "model": BATCH_NORM_MODEL,
        "normalization": "group" if needs_groups else "batch",
        "rounds": rounds,
        "clients_per_round": cohort,
        "local_epochs": epochs,
        "learning_rate": 0.06 if length > 60 or facts.is_central else 0.08,
        "server_momentum": 0.8 if length > 60 else 0.5,
        "solve_head": ends and may_solve and 1 < cohort == facts.clients,
        "frozen_rounds": length // 2 * freezes,
        "shift": 0.08 if facts.has_colour else 0.04,
        # Nothing in the pixels says whether left and right matter, so only known photographs.
        "mirror": facts.is_named("cifar", "imagenet", "celeba"),
    }
    if known_traits(given.get("algorithm", "")).get("personal"):  # These serve one global model.
        table |= {"solve_head": False, "prior_shift": False, "frozen_rounds": 0}
    if facts.starts_from:
        table |= _FINE_TUNING | {"learning_rate": 0.01}
        if given.get("head_only"):  # A solved head owes nothing to the rounds before it.
            table |= {
                "rounds": 2 if given.get("solve_head", table["solve_head"]) else 10,
                "shift": 0.0,
            }
    if given.get("optimizer") in ("adam", "adamw"):
        table |= {"learning_rate": 1e-4 if facts.starts_from else 0.002, "weight_decay": 0.05}
    return table | distilling(facts, given.get("rounds", table["rounds"]))

"""Recipes: the defaults that a run takes for whatever was not given."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lct_tf import user_code
from lct_tf.options import plain_name
from lct_tf.settings import AggregationSettings, MethodSettings, ScheduleSettings
from lct_tf.settings.learning import LOCAL_OPTIMIZER, PERSONALIZED

FAST_MODEL, FIRST_FAST_MODEL = "lct-fast-2", "lct-fast"
PHOTO_MODEL, DEFAULT_BACKBONE = "lct-photos", "tiny"

_MOST_A_ROUND, _MOST_GRADIENTS = 10, 30
_FINE_TUNING_STEPS = 60
_CONFIDENCE_IMAGES = 1000
_MUON_ROUNDS, _FEWEST_MUON_ROUNDS = 120, 30
_ABOUT_LOCAL_STEPS = (*LOCAL_OPTIMIZER, "prior_shift", "shared_fraction", "top_up")
_MOST_VIEWS, _MOST_BYTES_OF_VIEWS = 100_000, 400 * 10**6


class Task(NamedTuple):
    """All that a recipe may look at."""

    dataset_name: str
    examples: int  # For training.
    has_colour: bool
    clients: int
    is_central: bool
    given: Mapping[str, Any]
    is_trained: bool = False  # It starts from a checkpoint or from another run.
    image_bytes: int = 1
    has_pretrained_teacher: bool = False
    classes: int = 10

    def is_named(self, *starts: str) -> bool:
        return plain_name(self.dataset_name).startswith(starts)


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


def paper(task: Task) -> dict[str, Any]:
    """The OnDev-LCT paper's protocol. What does not depend on the data is the settings' default."""
    protocol = next(each for name, each in _PROTOCOLS.items() if task.is_named(name))
    if task.is_central:
        length = {"rounds": protocol.central_epochs, "batch_size": protocol.central_batch_size}
    else:
        rounds = (
            protocol.rounds_of_more_clients if task.clients > 10 else protocol.rounds_of_10_clients
        )
        length = {
            "rounds": rounds,
            "local_epochs": protocol.local_epochs,
            "batch_size": protocol.batch_size,
        }
    cohort = min(task.clients, _MOST_A_ROUND)
    return length | _paper_optimizer(task, protocol) | {"clients_per_round": cohort}


def _paper_optimizer(task: Task, protocol: _Protocol) -> dict[str, Any]:
    model = task.given.get("model", "")
    if task.is_trained:  # A checkpoint goes by its own name, without its owner's.
        model = re.sub("^.*/(?=[A-Za-z])", "", model)
    if model.startswith(("vit", "deit", "swin", "cct", "hybrid", "mobilevit", "edgenext")):
        return _TRANSFORMER_OPTIMIZER
    for family, rates in _BASELINE_RATES.items():
        if model.startswith(family):
            return {"learning_rate": next(r for name, r in rates.items() if task.is_named(name))}
    return {"learning_rate": protocol.learning_rate}


def fast(task: Task) -> dict[str, Any]:
    """A model without BatchNorm, and Muon at the server unless the flags ask for local steps."""
    given, recipe = task.given, fast_1(task)
    wants_norms = "normalization" in given or given.get("frozen_rounds")
    wants_norms = wants_norms or given.get("algorithm") == "fedbn"
    model = given.get("model", FIRST_FAST_MODEL if wants_norms else FAST_MODEL)
    is_ours = model == FAST_MODEL and not task.is_trained
    if is_ours:  # It has no statistics to freeze, or to replace for privacy.
        recipe |= {"model": model, "normalization": "batch", "frozen_rounds": 0}
    uses_muon = given.get("algorithm") == "muon" or (is_ours and not _asks_for_local_steps(task))
    return recipe | (_by_gradients(task) if uses_muon else {})


def _asks_for_local_steps(task: Task) -> bool:
    given, aggregation = task.given, AggregationSettings.pick(task.given)
    return bool(
        task.is_central
        or any(map(given.get, ("algorithm", *_ABOUT_LOCAL_STEPS)))
        or given.get("rounds", _MUON_ROUNDS) < _FEWEST_MUON_ROUNDS
        or given.get("local_epochs", 1) > 1
        or not _decays_to_zero(task)  # Muon settles only as its rate decays.
        or aggregation.is_guarded
        or aggregation.compression_bits
    )


def _by_gradients(task: Task) -> dict[str, Any]:
    """One step a round takes many rounds, and gains nothing from a second pass in a round."""
    held = task.examples * _cohort(task) / task.clients
    fraction = min(float(f"{_budget(task) / _MUON_ROUNDS / held * 0.99:.3g}"), 1)
    return {
        "algorithm": "muon",
        "rounds": _MUON_ROUNDS,
        "local_epochs": 1.0,
        "local_fraction": 1.0 if "local_epochs" in task.given else fraction,
        "batch_size": 64,
        "server_learning_rate": 0.08,
        "server_momentum": 0.7,
        "schedule": "trapezoid",
        "warmup_rounds": 3,
        "solve_head": False,
        "prior_shift": False,
        "label_smoothing": _label_smoothing(task),
    }


def _label_smoothing(task: Task) -> float:
    """Smoothing gives all confident answers the same odds, and two classes are ranked by those."""
    return 0.1 if task.classes > 2 else 0.0


def _decays_to_zero(task: Task) -> bool:
    return ScheduleSettings(schedule=task.given.get("schedule", "cosine")).ends_at_zero


def _cohort(task: Task, most: int = _MOST_A_ROUND) -> int:
    if "clients_per_round" in task.given:
        return sum(MethodSettings.pick(task.given).cohort_sizes) // 2
    return min(task.clients, most)


def _budget(task: Task) -> int:
    return min(max(60 * task.examples, 30_000), 3_000_000 if task.has_colour else 540_000)


def fast_1(task: Task) -> dict[str, Any]:
    """Local steps of SGD on a small model, within a budget that follows the size of the data."""
    cohort, budget = _cohort(task), _budget(task)
    rounds = 120 if cohort < task.clients or budget > 1_000_000 else 30
    epochs = budget / rounds / (task.examples * cohort / task.clients)
    if task.is_central:
        rounds, epochs = min(math.ceil(budget / task.examples), 100), 1
    else:
        epochs = min(float(f"{epochs * 0.99:.3g}"), 5)  # Rounding must not pass the budget.
    uses_adam = task.given.get("optimizer", "sgd") != "sgd"
    ends = _decays_to_zero(task)
    model = task.given.get("model", FIRST_FAST_MODEL)
    aggregation = AggregationSettings.pick(task.given)
    # The sums for the last layer get past every guard, and other models may have no such layer.
    may_solve = not (aggregation.is_guarded or user_code.is_named(model))
    # A run that can be extended must train alike whatever length it was first given.
    length = task.given.get("rounds", rounds) if ends else rounds
    is_long = length > 60
    # A small client normalises its own style away, which the global statistics cannot.
    freezes = ends and cohort < task.clients and task.given.get("client_runtime") != "litert"
    needs_groups = aggregation.is_private and not task.given.get("head_only")
    recipe = {
        "model": FIRST_FAST_MODEL,
        "normalization": "group" if needs_groups else "batch",
        "dropout": 0.0,
        "algorithm": "fedavgm",
        "rounds": rounds,
        "clients_per_round": cohort,
        "local_epochs": epochs,
        "batch_size": 32,
        "optimizer": "sgd",
        "momentum": 0.9,
        "learning_rate": 0.002 if uses_adam else 0.06 if is_long or task.is_central else 0.08,
        "server_momentum": 0.8 if is_long else 0.5,
        "solve_head": ends and may_solve and 1 < cohort == task.clients,
        "frozen_rounds": length // 2 * freezes,
        "schedule": "cosine",
        "weight_decay": 0.05 if uses_adam else 0.001,
        "clip_norm": 2.0,
        "label_smoothing": 0.0,
        "prior_shift": True,
        "shift": 0.08 if task.has_colour else 0.04,
        # Nothing in the pixels says whether left and right matter, so only known photographs.
        "mirror": task.is_named("cifar", "imagenet", "celeba"),
    }
    if task.given.get("algorithm") in PERSONALIZED:  # These remedies are for one global model.
        recipe |= {"solve_head": False, "prior_shift": False, "frozen_rounds": 0}
    if task.is_trained:
        recipe |= _going_on(task, task.given.get("solve_head", recipe["solve_head"]), uses_adam)
    if task.given.get("algorithm") == "distill":
        recipe |= _distilling(task, task.given.get("rounds", recipe["rounds"]))
    return recipe


def _distilling(task: Task, passes: int) -> dict[str, Any]:
    """The student learns from views that the teacher has seen, and so must not change them."""
    most = min(_MOST_VIEWS, _MOST_BYTES_OF_VIEWS // task.image_bytes) // task.examples
    is_wanted = task.has_pretrained_teacher or task.given.get("unlabelled")
    if not task.given.get("teacher_views", is_wanted):
        return {}
    return {"teacher_views": max(min(passes, most), 1), "shift": 0.0, "mirror": False, "alpha": 0.0}


def _going_on(task: Task, solves_head: bool, uses_adam: bool) -> dict[str, Any]:
    """Trained weights need few and small steps."""
    brief = {"algorithm": "fedavg", "rounds": 10, "local_epochs": 1.0, "frozen_rounds": 0}
    if task.given.get("head_only"):  # A solved head owes nothing to the rounds before it.
        brief |= {"rounds": 2 if solves_head else 10, "shift": 0.0}
    return brief | {"learning_rate": 1e-4 if uses_adam else 0.01}


def held_out_for_confidence(given: Mapping[str, Any]) -> dict[str, Any]:
    """Like the next, this is needed before the data is split. A private run fits no rule."""
    has_target = given.get("min_sensitivity") or given.get("min_specificity")
    is_wanted = given.get("recipe", "fast") in ("fast", "photos") or has_target
    is_private = given.get("noise_multiplier") or given.get("epsilon")
    is_free = not ("validation_fraction" in given or given.get("partition_file") or is_private)
    return {"confidence_images": _CONFIDENCE_IMAGES} if is_wanted and is_free else {}


def photos_before_reading(given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of `photos` that decide how the data is read and split."""
    has_backbone = given.get("model", PHOTO_MODEL).startswith(PHOTO_MODEL)
    is_brief = given.get("epsilon") or given.get("rounds") == 1
    head_only = given.get("head_only", bool(is_brief or not has_backbone))
    # Choosing by validation would get past a private run's accounting.
    is_personal = given.get("algorithm") in PERSONALIZED
    chooses = not (head_only or is_brief or is_personal or given.get("noise_multiplier"))
    model = {"model": PHOTO_MODEL, "backbone": DEFAULT_BACKBONE} if has_backbone else {}
    return model | {"head_only": head_only, "keep": "better" if chooses else "last"}


def photos(task: Task) -> dict[str, Any]:
    """A pre-trained network gets a solved head, and then its later layers are fine-tuned."""
    given = task.given
    may_solve = given.get("solve_head", True) and not AggregationSettings.pick(given).is_guarded
    solves = given.get("solve_first", may_solve)
    is_frozen = given.get("head_only") or given.get("epsilon")
    budget = min(max(min(5 * task.examples, 12_000), task.examples), 60_000)
    steps = math.ceil(budget / task.examples) if task.is_central else _FINE_TUNING_STEPS
    rounds = given.get("rounds", 1 if solves and is_frozen else steps + solves)
    cohort = _cohort(task, _MOST_GRADIENTS)
    fraction = float(f"{min(budget / steps / (task.examples * cohort / task.clients), 1):.3g}")
    recipe = {
        "dropout": 0.0,
        "algorithm": "fedavg"
        if is_frozen and given.get("client_runtime") == "litert"
        else "fedsgd",
        "rounds": rounds,
        "clients_per_round": cohort,
        "local_fraction": 1.0 if is_frozen or task.is_central else fraction,
        "batch_size": 32,
        "optimizer": "adam",
        "learning_rate": 0.003 if task.is_central else 0.006,
        "server_momentum": 0.5,
        "schedule": "cosine",
        "warmup_rounds": 0 if task.is_central else rounds // 12,
        "solve_first": solves,
        "label_smoothing": _label_smoothing(task),
        "mirror": not is_frozen,
    }
    passes = math.ceil(rounds * recipe["local_fraction"])
    return recipe | (_distilling(task, passes) if given.get("algorithm") == "distill" else {})


RECIPES = {"fast": fast, "fast-1": fast_1, "paper": paper, "photos": photos}

# What some recipe decides, so that `--help` shows no fixed default for it.
DECIDED = set(fast(Task("", 1, False, 1, False, {}))) | {
    "solve_first",
    "local_fraction",
    "teacher_views",
    "confidence_images",
}

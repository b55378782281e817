"""Recipes: the defaults that a run takes for whatever was not given.

A recipe is a table and a budget. Only --recipe, --algorithm and the first weights choose a table.
Any other flag changes what it names, and what is worked out from that.
"""

from collections.abc import Collection, Mapping
from typing import Any

from lct_tf.errors import Question, Reading
from lct_tf.recipes import fast, paper, photos
from lct_tf.recipes.facts import RunFacts, Table, fitted_length
from lct_tf.settings import MethodSettings, Settings
from lct_tf.settings.learning import LOCAL_OPTIMIZER

_RECIPES = {"fast": fast.fast, "fast-1": fast.fast_1, "paper": paper.paper, "photos": photos.photos}
_CONFIDENCE_IMAGES = 1000

# What some recipe decides, so that `--help` shows no fixed default for it.
DECIDED = {*fast.fast(RunFacts("", 1, False, 1, False, {})), "solve_first"}
DECIDED |= {"teacher_views", "confidence_images"}


def before_reading(given: Mapping[str, Any]) -> Table:
    """Returns the defaults that decide how the data is read and split."""
    table: Table = {"recipe": (recipe := _recipe_of(given))}
    if recipe == "photos":
        table |= photos.before_reading(given)
    elif _names_backbone(given):
        table |= {"model": photos.PHOTO_MODEL, "backbone": photos.DEFAULT_BACKBONE}
    has_target = given.get("min_sensitivity") or given.get("min_specificity")
    if given.get("noise_multiplier") or given.get("epsilon"):  # Such a run fits no rule.
        table["independent_splits"] = True
    elif recipe in ("fast", "photos") or has_target:
        is_settled = "validation_fraction" in given or given.get("partition_file")
        table |= {} if is_settled else {"confidence_images": _CONFIDENCE_IMAGES}
    chooses = {**table, **given}.get("keep", "last") != "last"
    if chooses or str(given.get("partition")).startswith("vitfl"):
        table["validation_fraction"] = 0.1
    return table


def after_reading(facts: RunFacts, is_resumed: bool = False) -> Table:
    """Returns all other defaults. A resumed run has already been fitted to its budget."""
    table = _table(facts)
    if length := {} if is_resumed else fitted_length(table, facts):
        # Rates and phases follow the length that the run really has.
        return _table(facts._replace(given={**facts.given, **length})) | length
    return table


def _table(facts: RunFacts) -> Table:
    table = _RECIPES[facts.given.get("recipe", MethodSettings.recipe)](facts)
    if (optimizer := facts.given.get("optimizer")) == "adamw":
        return {"weight_decay": 0.05} | table
    return table | {"weight_decay": 0.0} if optimizer == "muon" else table


def _recipe_of(given: Mapping[str, Any]) -> str:
    """Returns the recipe that was given, or else the one that the first weights belong to."""
    if "recipe" in given or _names_backbone(given):
        return given.get("recipe", "photos")
    if given.get("epsilon"):
        raise Question(
            "--epsilon needs a recipe that starts from a pre-trained network.",
            [Reading({"recipe": "photos"}, "the images may be read at that network's size")],
        )
    return MethodSettings.recipe


def check_flags_apply(settings: Settings, given: Collection[str]) -> None:
    """Refuses a flag that could act only under another algorithm or model than the default."""
    values, training = settings.values(), settings.training
    if training.optimizer == "muon" and not settings.is_central:
        return  # The table of what goes with what has the better message.
    steps = [name for name in LOCAL_OPTIMIZER if name in given and values[name]]
    steps = [] if settings.scoring.personalize else steps  # Those are local steps.
    steps += ["local_epochs"] * (training.local_epochs > 1)
    if steps and settings.method.algorithm == "muon" and "algorithm" not in given:
        algorithm = "fedavg" if settings.start.start else "fedavgm"
        raise Question(
            f"--{steps[0]} is about the clients' own steps. Under Muon they take none, and the "
            "server steps at --server_learning_rate.",
            [Reading({"algorithm": algorithm}, "clients should take steps of their own")],
        )
    if training.optimizer == "muon" and training.weight_decay:
        raise Question(
            "--weight_decay cannot act under Muon, which keeps each kernel's norm.",
            [Reading({"optimizer": "sgd"}, "SGD should train the model")],
        )
    norms = ["normalization"] * (settings.model.normalization != "batch")
    norms += ["frozen_rounds"] * bool(training.frozen_rounds and not settings.model.dropout)
    is_default = settings.model.model == fast.FAST_MODEL and "model" not in given
    if norms and is_default and not settings.start.start:
        raise Question(
            f"--{norms[0]} is about BatchNorm, and {fast.FAST_MODEL} has none.",
            [Reading({"model": fast.BATCH_NORM_MODEL}, "a model with BatchNorm is wanted")],
        )


def _names_backbone(given: Mapping[str, Any]) -> bool:
    return bool(given.get("backbone")) or given.get("model", "").startswith(photos.PHOTO_MODEL)

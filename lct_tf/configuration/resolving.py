"""Resolves the given options into a run's whole configuration."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from typing import Any

from lct_tf import files, recipes, user_code
from lct_tf.configuration import guarantee, lineage, reopening
from lct_tf.data import partitions
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import load_dataset, locate
from lct_tf.data.splits import Splits, split_dataset
from lct_tf.data.unlabelled import list_unlabelled
from lct_tf.errors import InputError
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.federated.algorithms import check_algorithm_name, options
from lct_tf.models.pretrained import backbones
from lct_tf.models.pretrained.origin import architecture_of
from lct_tf.models.registry import check_model_name, is_pretrained
from lct_tf.recipes.facts import RunFacts
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ModelSettings, Settings
from lct_tf.settings.compatibility import check_compatibility

_INHERITED = "model", "backbone", "normalization", "heads"  # A run takes these from --start.


def configure(
    given: Mapping[str, Any], folder: RunFolder | None = None, recipe: str | None = None
) -> tuple[RunConfig, Dataset]:
    """Reads the data, and fills in the settings that depend on it.

    A run that is already in `folder` keeps its defaults and splits. `recipe` replaces the default.
    """
    earlier = folder.config() if folder and folder.holds_run() else None
    given, chosen, architecture = choices(given, earlier, recipe)
    settings = Settings.pick(chosen)
    data = locate(settings.data)
    is_resumed = folder and earlier and earlier.reads_like(data)
    dataset = reopening.to_resume(folder, data) if folder and is_resumed else load_dataset(data)
    if folder and earlier and earlier.data_fingerprint == dataset.fingerprint:
        stored = folder.partition()
        splits = Splits(stored.train, stored.validation, stored.test)
    else:
        history = None if earlier else lineage.inherited(settings, dataset).history
        splits = split_dataset(dataset, settings.splits, settings.method.seed, history)
    if data.partition_file and dataset.clients[splits.train].min() < 0:
        raise InputError(
            "The --start or --teacher run was trained on images that --partition_file holds out."
        )
    partition = partitions.complete(settings.partition, dataset, splits)
    draft = RunConfig(
        dataclasses.replace(settings, data=data, partition=partition),
        given=tuple(name for name in settings.values() if name in given),
        dataset_name=dataset.name,
        data_fingerprint=dataset.fingerprint,
        image_shape=dataset.image_shape,
        class_names=tuple(dataset.class_names),
        skipped=len(dataset.skipped),
        training_images=len(splits.train),
        architecture=architecture,
        bit_depths=tuple(dataset.bit_depths),
    )
    return with_recipe(draft, chosen, len(splits.validation), earlier), dataset


def choices(
    given: Mapping[str, Any], earlier: RunConfig | None, recipe: str | None = None
) -> tuple[dict[str, Any], dict[str, Any], str]:
    """Resolves the options as far as that needs no data.

    Returns what was given, with absolute paths; that together with the defaults known so far; and
    the architecture of any pre-trained model.
    """
    given = dict(given)
    for name in given.keys() & user_code.FLAGS:
        given[name] = user_code.absolute(given[name])
    for name in given.keys() & {"model", "teacher", "start"}:
        path = files.user_path(given[name])
        is_named = is_pretrained(given[name]) or backbones.is_named(given[name])
        is_folder = path.is_dir() if is_named else name != "model"
        given[name] = str(path.resolve()) if is_folder or name == "start" else given[name]
    for name in given.keys() & {"backbone", "teacher"}:
        if name == "backbone" or backbones.is_named(given[name]):
            given[name] = backbones.absolute(given[name])
    if "unlabelled" in given:
        given["unlabelled"] = os.path.abspath(files.user_path(given["unlabelled"]))
        if not earlier:
            list_unlabelled(given["unlabelled"])
    if "algorithm_options" in given:
        check_algorithm_name(given.get("algorithm", "fedavg"))
        given = options.settled(given, given.get("algorithm"))
    usual = {"recipe": recipe} if recipe else {}
    chosen = (earlier.defaults() if earlier else usual) | given
    chosen = _implied(chosen) | chosen
    brought, architecture = _origin(chosen, earlier)
    if "model" in chosen and not architecture:
        check_model_name(chosen["model"])
    return given, brought | chosen, architecture


def _implied(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the defaults that are needed before the data is read."""
    start = chosen.get("start")
    if start and "model" not in chosen:
        chosen = {**chosen, "model": RunFolder(start).config().settings.model.model}
    implied = recipes.before_reading(chosen) | guarantee.defaults(chosen)
    return {name: each for name, each in implied.items() if not (start and name in _INHERITED)}


def _origin(chosen: Mapping[str, Any], earlier: RunConfig | None) -> tuple[dict[str, Any], str]:
    """Returns the defaults that the starting weights bring, and any checkpoint's architecture."""
    model = chosen.get("model", ModelSettings.model)
    if earlier and (chosen.get("start") or model == earlier.settings.model.model):
        return {}, earlier.architecture
    if chosen.get("start"):
        theirs = RunFolder(chosen["start"]).config()
        values, (height, width, _) = theirs.settings.values(), theirs.image_shape
        for name in _INHERITED:
            if chosen.get(name, values[name]) != values[name]:
                raise InputError(f"--start has --{name}={values[name]}, which cannot change.")
        taken = {name: values[name] for name in (*_INHERITED, "bit_depth")}
        if values["max_crop"] < 1 or "max_crop" in theirs.given:  # Older runs had no choice.
            taken["max_crop"] = values["max_crop"]
        return taken | ({"image_size": height} if height == width else {}), theirs.architecture
    if architecture := architecture_of(model, chosen.get("backbone")):
        return {"image_size": json.loads(architecture)["image_size"]}, architecture
    return {}, ""


def with_recipe(
    draft: RunConfig, chosen: Mapping[str, Any], validation_images: int, earlier: RunConfig | None
) -> RunConfig:
    """Completes and checks a configuration that so far only describes the data."""
    settings, classes = draft.settings, len(draft.class_names)
    if settings.scoring.is_selective and not validation_images:
        if "keep" in draft.given:
            raise InputError(
                f"--keep={settings.scoring.keep} needs a validation split; give a "
                "--validation_fraction above 0."
            )
        chosen = {**chosen, "keep": "last", **vars(settings.splits)}
    if settings.start.start and not earlier:
        theirs = RunFolder(settings.start.start).config()
        names, positive = theirs.class_names, theirs.settings.scoring.positive_class
        if set(names) == set(draft.class_names):  # An inherited target refers to that class.
            position = positive_position(names, positive)
            if names != draft.class_names and position is not None:
                positive = names[position]  # The default goes by the order, which has changed.
            chosen = {"positive_class": positive, **chosen}
    positive_position(draft.class_names, settings.scoring.positive_class)
    if len(settings.training.listed_class_weights) not in (0, classes):
        raise InputError(f"--class_weights needs a number for each of {classes} classes.")
    clients, has_colour = settings.partition.clients or 1, draft.image_shape[2] == 3
    facts = RunFacts(
        draft.dataset_name,
        draft.training_images,
        has_colour,
        clients,
        settings.is_central,
        chosen,
        "checkpoint" if draft.architecture else "run" if draft.starts_trained else "",
        math.prod(draft.image_shape),
        _is_pretrained_teacher(settings.extra_data.teacher),
        classes,
    )
    recipe = recipes.after_reading(facts, is_resumed=bool(earlier))
    settings = dataclasses.replace(
        Settings.pick({**recipe, **chosen}), data=settings.data, partition=settings.partition
    )
    if settings.method.recipe == "photos" and not draft.starts_trained:
        raise InputError(f"--recipe=photos needs a pre-trained model, not {draft.model_name}.")
    if not earlier:
        recipes.check_flags_apply(settings, draft.given)
    features = {
        "sites": draft.at_sites and not draft.on_phones,
        "phones": draft.on_phones,
        "trained": draft.starts_trained,
        "backbone_teacher": is_backbone(settings.extra_data.teacher),
    }
    check_compatibility(settings, draft.image_shape, features)
    fingerprint = user_code.fingerprint(settings.code_names)
    config = dataclasses.replace(draft, settings=settings, code_fingerprint=fingerprint)
    if earlier:
        config = dataclasses.replace(config, notes=earlier.notes)
    if max(settings.method.cohort_sizes) > clients and not (earlier and earlier.changes_to(config)):
        raise InputError(
            f"--clients_per_round={settings.method.clients_per_round} is more than the "
            f"{clients} clients."
        )
    return config


def is_backbone(teacher: str | None) -> bool:
    """Tells whether a teacher is a pre-trained checkpoint, which needs a head, and not a run."""
    if not teacher or RunFolder(teacher).partition_file.exists():
        return False
    return is_pretrained(teacher) or backbones.is_named(teacher)


def _is_pretrained_teacher(teacher: str | None) -> bool:
    if not teacher or is_backbone(teacher):
        return bool(teacher)
    return (folder := RunFolder(teacher)).holds_run() and bool(folder.config().architecture)

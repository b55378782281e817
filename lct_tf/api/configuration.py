"""From the options that were given to a run's whole configuration and its folder."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf import files, user_code
from lct_tf.data import partitions
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import load_dataset, locate
from lct_tf.data.splits import split_dataset
from lct_tf.errors import InputError
from lct_tf.models.registry import check_model_name
from lct_tf.recipes import RECIPES, Task
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Settings
from lct_tf.settings.combinations import check_combinations
from lct_tf.training.scores import positive_position


def configure(
    given: Mapping[str, Any], earlier: RunConfig | None = None
) -> tuple[RunConfig, Dataset]:
    """Reads the data, and fills in the settings that depend on it."""
    given = dict(given)
    for name in given.keys() & {"model", "algorithm", "mentor"}:
        given[name] = user_code.absolute(given[name])
    if "teacher" in given:
        given["teacher"] = str(files.user_path(given["teacher"]).resolve())
    chosen = (earlier.defaults() if earlier else {}) | given
    settings = Settings.pick(chosen)
    check_model_name(settings.model.model)
    data = locate(settings.data)
    dataset = load_dataset(data)
    splits = split_dataset(dataset, settings.splits, settings.method.seed)
    if settings.scoring.keep == "best" and not len(splits.validation):
        raise InputError(
            "--keep=best needs a validation split; give a --validation_fraction above 0."
        )
    positive_position(dataset.class_names, settings.scoring.positive_class)
    if len(settings.training.listed_class_weights) not in (0, len(dataset.class_names)):
        raise InputError(
            f"--class_weights needs a number for each of {len(dataset.class_names)} classes."
        )
    partition = partitions.complete(settings.partition, dataset, splits)
    clients = partition.clients or partitions.DEFAULT_CLIENTS
    has_colour = dataset.image_shape[2] == 3
    task = Task(dataset.name, len(splits.train), has_colour, clients, settings.is_central, chosen)
    recipe = RECIPES[settings.method.recipe](task)
    settings = dataclasses.replace(Settings.pick(recipe | chosen), data=data, partition=partition)
    check_combinations(settings, dataset.image_shape)
    config = RunConfig(
        settings,
        given=tuple(name for name in settings.values() if name in given),
        dataset_name=dataset.name,
        data_fingerprint=dataset.fingerprint,
        image_shape=dataset.image_shape,
        class_names=tuple(dataset.class_names),
        skipped=len(dataset.skipped),
        code_fingerprint=user_code.fingerprint(settings.code_names),
        training_images=len(splits.train),
    )
    if max(settings.method.cohort_sizes) > clients and not (earlier and earlier.changes_to(config)):
        raise InputError(
            f"--clients_per_round={settings.method.clients_per_round} is more than the "
            f"{clients} clients."
        )
    return config, dataset


def default_folder(config: RunConfig) -> Path:
    """Named for the data and the given settings, so that the same command finds it again."""
    values = config.settings.values()
    chosen = {name: values[name] for name in config.given if name not in config.may_change}
    identity = config.data_fingerprint + config.code_fingerprint, sorted(chosen.items())
    return Path("runs", folder_name(f"{config.dataset_name} {config.model_name}", identity))


def folder_name(title: str, identity: object, digits: int = 6) -> str:
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:digits]
    return re.sub(r"\W+", "-", f"{title} {digest}").strip("-")

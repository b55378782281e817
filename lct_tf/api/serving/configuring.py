"""A run's configuration where the coordinator has no images, and what the sites are told of it."""

import dataclasses
import secrets
from pathlib import Path
from typing import Any

from lct_tf import user_code
from lct_tf.api.configuration import choices, with_recipe
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings, Settings
from lct_tf.sites.letters import versions


def draft(given: dict[str, Any], sites: int) -> RunConfig:
    """For made-up data, so that a slip does not wait for the sites."""
    config = _configured(given, sites, (32, 32, 3), 1000, 1, None)
    if teacher := config.settings.extra_data.teacher:
        RunFolder(teacher).config()
    return config


def configured(
    given: dict[str, Any],
    partition: Partition,
    image_shape: tuple[int, int, int],
    earlier: RunConfig | None = None,
) -> RunConfig:
    sizes = len(partition.train), len(partition.validation)
    return _configured(given, len(partition.client_names), image_shape, *sizes, earlier)


def resumed(folder: RunFolder, given: dict[str, Any], standing: list[str], keys: Path) -> RunConfig:
    """`standing` are the given sites that have not been revoked."""
    earlier, partition = folder.config(), folder.partition()
    if not earlier.at_sites:
        raise InputError(f"{folder.path} holds a simulated run. Choose another --out.")
    config, names = (
        configured(given, partition, earlier.image_shape, earlier),
        partition.client_names,
    )
    changes = earlier.changes_to(config)
    if config.class_names != earlier.class_names:
        changes.append(f"--classes was {','.join(earlier.class_names)}")
    if not set(standing) <= set(names) <= set(CoordinatorSettings.pick(given).site_names()):
        changes.append(f"--sites was {','.join(names)}")
    if changes:
        raise InputError(
            f"{folder.path} holds a different run: {'; '.join(changes)}. Choose another --out, "
            f"with --keys={keys} so that the invitations stay good."
        )
    return config


def data_terms(config: RunConfig) -> dict[str, Any]:
    splitting = "test_fraction", "validation_fraction", "group_duplicates", "seed"
    values = config.settings.values()
    return {name: values[name] for name in ("image_size", *splitting, "secure_sum")} | {
        "classes": list(config.class_names),
        "reader_version": config.reader_version,
        "versions": versions(),
    }


def agreement(config: RunConfig, partition: Partition, terms: dict[str, Any]) -> dict[str, Any]:
    """Describes the run to the sites, without this computer's paths or notes on other sites."""
    stored, values = dataclasses.replace(config, notes=()).to_json(), config.settings.values()
    stored["settings"] |= {flag: user_code.short(values[flag]) for flag in user_code.FLAGS}
    stored["settings"] |= {"model": config.model_name, "start": None, "teacher": None}
    return {
        "config": stored,
        "data": terms,
        "class_shares": partition.class_shares.tolist(),
        "code": {flag: user_code.fingerprint([values[flag]]) for flag in user_code.FLAGS},
    }


def teacher_terms(teacher: RunConfig) -> dict[str, Any]:
    own = {"model": teacher.model_name, "architecture": teacher.architecture}
    code = user_code.fingerprint([teacher.settings.model.model])
    return vars(teacher.settings.model) | own | {"code": code}


def _configured(
    given: dict[str, Any],
    sites: int,
    image_shape: tuple[int, int, int],
    training_images: int,
    validation_images: int,
    earlier: RunConfig | None,
) -> RunConfig:
    # The solved last layer would have sites send sums of their images' features.
    fixed = {"dataset": "sites", "partition": "natural", "clients": sites, "solve_head": False}
    given, chosen, architecture = choices(given, earlier)
    settings = Settings.pick(chosen | fixed)
    check_algorithm_name(settings.method.algorithm)
    without_recipe = RunConfig(
        settings,
        given=tuple(name for name in settings.values() if name in given),
        dataset_name=f"{sites} sites",
        data_fingerprint=earlier.data_fingerprint if earlier else secrets.token_hex(16),
        image_shape=image_shape,
        class_names=tuple(CoordinatorSettings.pick(given).class_names()),
        skipped=0,
        training_images=training_images,
        architecture=architecture,
        at_sites=True,
    )
    return with_recipe(without_recipe, chosen | fixed, validation_images, earlier)

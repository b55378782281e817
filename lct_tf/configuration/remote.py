"""Configures a run whose coordinator has no images, for sites and for phones alike."""

import secrets
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from lct_tf.configuration.resolving import choices, with_recipe
from lct_tf.data.pixels import DEFAULT_SIDE
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings, Settings


class Holdings(NamedTuple):
    """Holds what the clients have reported about their data."""

    kind: Literal["sites", "phones"]
    clients: int
    training_images: int
    validation_images: int
    image_shape: tuple[int, int, int] | None = None  # Phones resize to whatever the run asks for.


def configured(
    given: Mapping[str, Any], held: Holdings, earlier: RunConfig | None, **defaults: Any
) -> RunConfig:
    fixed = {"dataset": held.kind, "partition": "natural", "clients": held.clients}
    settled, chosen, architecture = choices({**defaults, **given}, earlier)
    named = settled.keys() - (defaults.keys() - given.keys())
    settings = Settings.pick(chosen | fixed)
    check_algorithm_name(settings.method.algorithm)
    without_recipe = RunConfig(
        settings,
        given=tuple(name for name in settings.values() if name in named),
        dataset_name=f"{held.clients} {held.kind if held.clients > 1 else held.kind[:-1]}",
        data_fingerprint=earlier.data_fingerprint if earlier else secrets.token_hex(16),
        image_shape=earlier.image_shape if earlier else held.image_shape or _asked_for(settings),
        class_names=tuple(CoordinatorSettings.pick(given).class_names()),
        skipped=0,
        training_images=held.training_images,
        architecture=architecture,
        at_sites=True,
        on_phones=held.kind == "phones",
        bit_depths=earlier.bit_depths if earlier else (),
    )
    return with_recipe(without_recipe, chosen | fixed, held.validation_images, earlier)


def without_budget(given: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves `--examples` out of a draft, since only the real data shows whether it fits."""
    return {name: each for name, each in given.items() if name != "examples"}


def changes(earlier: RunConfig, config: RunConfig) -> list[str]:
    """Lists the changes that forbid resuming, including any change of the classes."""
    found = earlier.changes_to(config)
    if config.class_names != earlier.class_names:
        found.append(f"--classes was {','.join(earlier.class_names)}")
    return found


def _asked_for(settings: Settings) -> tuple[int, int, int]:
    side = settings.data.image_size
    if not settings.start.start:
        return side or DEFAULT_SIDE, side or DEFAULT_SIDE, 3
    height, width, channels = RunFolder(settings.start.start).config().image_shape
    return side or height, side or width, channels

"""Picks the settings that had an effect on a run, for its report."""

from typing import Any

from lct_tf.runs.config import RunConfig
from lct_tf.runs.local import NAMING_SETTINGS
from lct_tf.settings import AlgorithmSettings
from lct_tf.settings.compatibility import idle

_ONLY_IF_GIVEN = "client_runtime", "keep", "aggregator", "test_fraction", "group_duplicates"
_FEDERATED = "partition", "clients", "clients_per_round", "algorithm", "local_epochs"


def shown_settings(config: RunConfig) -> dict[str, Any]:
    """Returns the settings without those that are off, have no effect, or are local paths."""
    settings = config.settings
    hidden = {
        *NAMING_SETTINGS,
        "teacher",
        *dict(idle(settings)),
        *set(_ONLY_IF_GIVEN) - set(config.given),
    }
    if settings.scoring.is_selective:
        hidden.discard("keep")
    if settings.splits.validation_fraction:
        hidden.add("confidence_images")
    if settings.is_central:
        hidden |= {*_FEDERATED, *vars(AlgorithmSettings())}
    if settings.method.only_solves:
        of_training = {*vars(settings.training), *vars(settings.schedule), "algorithm"}
        hidden |= of_training - {"class_weights"}
    if not config.settings.model.model.startswith(("lct", "vit", "cct", "hybrid")):
        hidden.add("heads")
    if config.architecture:  # A checkpoint has none to choose.
        hidden.add("normalization")
    values = settings.values().items()
    return {name: each for name, each in values if (each or name == "seed") and name not in hidden}

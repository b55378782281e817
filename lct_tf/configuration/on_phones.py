"""Configures a run whose clients are phones."""

from typing import Any

from lct_tf.configuration import remote
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings, ExportSettings, MethodSettings, PhoneSettings

_FOR_SITES = "sites", "revoke", "invite", "group_duplicates"


def check_flags(given: dict[str, Any]) -> None:
    phones, quorum = PhoneSettings.pick(given), CoordinatorSettings.pick(given).quorum
    for name in (name for name in _FOR_SITES if name in given):
        raise InputError(f"--{name} is for sites, and cannot go with --phones.")
    for name in (name for name in ("quorum", "goal", "start_at") if name in given):
        if given[name] > phones.max_phones:
            raise InputError(f"--{name} is more than --max_phones={phones.max_phones}.")
    if phones.goal and (quorum or 0) > phones.goal:
        raise InputError(f"--quorum={quorum} is more than --goal={phones.goal}.")
    if given.get("client_runtime", "litert") != "litert":
        raise InputError("Phones have only --client_runtime=litert.")
    if ExportSettings.pick(given).int8_calibration not in (None, "minmax"):
        raise InputError("Phones have only --int8_calibration=minmax.")
    if phones.goal and given.get("noise_multiplier"):
        raise InputError(
            "--goal cannot go with --noise_multiplier: one phone could crowd another out, which is "
            "not accounted for. Give --clients_per_round."
        )
    if "clients_per_round" in given and (quorum or 0) > MethodSettings.pick(given).cohort_sizes[0]:
        raise InputError(f"--quorum={quorum} is more than --clients_per_round.")


def draft(given: dict[str, Any]) -> RunConfig:
    """Configures a run for placeholder data, to validate the flags before any phone joins."""
    phones = PhoneSettings.pick(given).max_phones
    return _configured(remote.without_budget(given), phones, 1000, 1, None)


def configured(given: dict[str, Any], partition: Partition) -> RunConfig:
    """Configures a new run for the phones that are there at its start."""
    sizes = len(partition.client_names), len(partition.train), len(partition.validation)
    return _configured(given, *sizes, None)


def resumed(folder: RunFolder, given: dict[str, Any]) -> RunConfig:
    if not (earlier := folder.config()).on_phones:
        raise InputError(f"{folder.path} holds a run without phones. Choose another --out.")
    phones, validation = earlier.settings.partition.clients or 1, len(folder.partition().validation)
    config = _configured(given, phones, earlier.training_images, validation, earlier)
    folder.refuse_changes(remote.changes(earlier, config))
    return config


def _configured(
    given: dict[str, Any],
    phones: int,
    training_images: int,
    validation_images: int,
    earlier: RunConfig | None,
) -> RunConfig:
    usual: dict[str, Any] = {"client_runtime": "litert", "dropout": 0.0}
    if not earlier:
        usual["clients_per_round"] = str(min(given.get("goal", phones), phones))
        # Under --noise_multiplier the unit is a phone, whose splits never depend on another's.
        usual["independent_splits"] = bool(given.get("epsilon"))
    held = remote.Holdings("phones", phones, training_images, validation_images)
    return remote.configured(given, held, earlier, **usual)

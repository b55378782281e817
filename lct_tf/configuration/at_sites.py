"""Configures a run whose clients are real sites."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf.configuration import remote
from lct_tf.configuration.resolving import is_backbone
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings

_log = logging.getLogger(__name__)


def draft(given: dict[str, Any], sites: int) -> RunConfig:
    """Configures a run for placeholder data, to validate the flags before any site joins."""
    placeholder = remote.Holdings("sites", sites, 1000, 1, (32, 32, 3))
    config = _configured(remote.without_budget(given), placeholder, None)
    if (teacher := config.settings.extra_data.teacher) and not is_backbone(teacher):
        RunFolder(teacher).config()
    return config


def configured(
    given: dict[str, Any],
    partition: Partition,
    image_shape: tuple[int, int, int],
    earlier: RunConfig | None = None,
) -> RunConfig:
    sizes = len(partition.client_names), len(partition.train), len(partition.validation)
    return _configured(given, remote.Holdings("sites", *sizes, image_shape), earlier)


def consented(
    given: dict[str, Any],
    partition: Partition,
    image_shape: tuple[int, int, int],
    withheld: Mapping[str, list[str]],
) -> RunConfig:
    """Configures a new run. `withheld` names, by task, the sites that gave no consent."""
    config = configured(given, partition, image_shape)
    start, method = config.settings.start, config.settings.method
    solves = method.solve_head or method.solve_first
    asked = {
        "feature_sums": solves and not config.settings.aggregation.hides_sums,
        "gradients": start.prune_share and start.importance == "taylor",
    }
    for task in (task for task in asked if asked[task] and withheld[task]):
        if config.settings.aggregation.secure_sum:
            break
        want = f"--secure_sum here, or --consent={task} at {', '.join(withheld[task])}"
        if task == "gradients" or any(map(given.get, ("solve_head", "solve_first", "epsilon"))):
            raise InputError(f"This run needs {want}.")
        _log.warning(
            "The last layer is not solved, which costs accuracy under skew. That needs %s.", want
        )
        unsolved = configured(given | {"solve_head": False}, partition, image_shape)
        config = dataclasses.replace(unsolved, given=config.given)
    return config


def resumed(folder: RunFolder, given: dict[str, Any], standing: list[str], keys: Path) -> RunConfig:
    """Configures a stored run again. `standing` lists the given sites that are not revoked."""
    earlier, partition = folder.config(), folder.partition()
    if earlier.on_phones or not earlier.at_sites:
        kind = "run with --phones" if earlier.on_phones else "simulated run"
        raise InputError(f"{folder.path} holds a {kind}. Choose another --out.")
    config = configured(given, partition, earlier.image_shape, earlier)
    names = partition.client_names
    changes = remote.changes(earlier, config)
    if not set(standing) <= set(names) <= set(CoordinatorSettings.pick(given).site_names()):
        changes.append(f"--sites was {','.join(names)}")
    folder.refuse_changes(changes, f", with --keys={keys} so that the invitations stay good")
    return config


def _configured(
    given: dict[str, Any], held: remote.Holdings, earlier: RunConfig | None
) -> RunConfig:
    if "group_column" in given and "groups" not in given:
        raise InputError(
            "--group_column needs its values as --groups, such as F,M or 0-40,40-120: a site sends "
            "no text of its own."
        )
    return remote.configured(given, held, earlier)

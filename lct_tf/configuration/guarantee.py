"""Checks the conditions under which a private run's guarantee holds, before it begins."""

import itertools
import logging
import os
from collections.abc import Mapping
from typing import Any

from lct_tf.configuration import earlier_runs
from lct_tf.data.dataset import Dataset
from lct_tf.data.pictures.groups import NO_PATIENTS
from lct_tf.data.sources import tfds
from lct_tf.errors import InputError, Question, Reading
from lct_tf.models.pretrained import backbones
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings.accounting import unaccounted

_log = logging.getLogger(__name__)


def defaults(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a private run's default for `public_start`: whether its sources are published."""
    if not (chosen.get("epsilon") or chosen.get("noise_multiplier")):
        return {}
    paths = [chosen[name] for name in ("start", "teacher") if chosen.get(name)]
    is_public = bool(paths) and all(_is_published(RunFolder(path)) for path in paths)
    return {"public_start": is_public}


def check(folder: RunFolder | None, config: RunConfig, dataset: Dataset | None = None) -> None:
    """Refuses a new private run that would have no guarantee. A stored one goes on without it."""
    settings = config.settings
    if not (flag := settings.aggregation.privacy_flag):
        return
    stored = folder.config().settings if folder and folder.holds_run() else None
    if not stored or settings.aggregation.public_start > stored.aggregation.public_start:
        _check_earlier_runs(config, flag)
    reason = unaccounted(settings)
    if stored:
        if reason:
            _log.warning("This run has no privacy guarantee, because %s.", reason)
        return
    if reason:
        raise InputError(f"That would void {flag}: {reason}. Leave one of the two flags out.")
    if (source := _unknown_weights(config)) and not settings.aggregation.public_start:
        raise InputError(
            f"The weights of {source} would void {flag}, unless all that they learned from is "
            "public and shows nobody who is in this data. If that is so, give --public_start."
        )
    if "independent_splits" in config.given and not settings.splits.independent_splits:
        raise InputError(f"--noindependent_splits would void {flag}. Leave it out.")
    if dataset:
        ask_about_groups(dataset)


def ask_about_groups(dataset: Dataset) -> None:
    """Refuses data whose patients may be named somewhere that was not read as such."""
    if dataset.suspected_groups:
        raise Question(
            f"Several images of {dataset.name} may be of one patient, and a private run has to "
            "know.",
            [*itertools.starmap(Reading, dataset.suspected_groups), NO_PATIENTS],
        )


def _check_earlier_runs(config: RunConfig, flag: str) -> None:
    """Refuses a --start or --teacher run that is not known to have only public images."""
    settings = config.settings
    named = {"--start": settings.start.start, "--teacher": settings.extra_data.teacher}
    if not (names := " or ".join(name for name, path in named.items() if path)):
        return
    refusal = f"The {names} run would void {flag}"
    runs = earlier_runs.traced(config).values()
    if any(run["sites"] or run["terms"].get("is_private") for run in runs):
        raise InputError(
            f"{refusal}: it, or a run behind it, was private or trained at sites or on phones, so "
            f"its images are not public. Leave out {names}, or {flag}."
        )
    if not settings.aggregation.public_start:
        raise InputError(
            f"{refusal}, unless all that it and the runs behind it learned from is public and "
            f"shows nobody who is in this data. If that is so, give --public_start. If not, leave "
            f"out {names}, or {flag}."
        )


def _unknown_weights(config: RunConfig) -> str | None:
    """Names the flag that gave pre-trained weights which nobody is known to have published."""
    model = config.settings.model
    if model.backbone:
        return None if backbones.is_published(config.architecture) else "--backbone"
    return "--model" if config.architecture and os.path.isabs(model.model) else None


def _is_published(folder: RunFolder) -> bool:
    """Tells whether a run learned from nothing but a dataset that was given by its public name."""
    if not (folder.holds_run() and folder.partition_file.exists()):
        return False
    settings = (config := folder.config()).settings
    has_more = settings.start.start or settings.extra_data.teacher or config.at_sites
    if has_more or _unknown_weights(config):
        return False
    # That pattern fits every published name but the Hub's, which also has private repositories.
    return bool(tfds.NAME.fullmatch(settings.data.dataset))

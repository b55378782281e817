"""Finds the splits that a run inherits from its --start run and from its teacher."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lct_tf.configuration import reopening
from lct_tf.data.dataset import Dataset, Splits
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import resized
from lct_tf.data.source import Split
from lct_tf.errors import InputError
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings

_log = logging.getLogger(__name__)


class Inheritance(NamedTuple):
    history: SplitHistory
    warnings: list[str]  # About runs whose training images are not known.


def inherited(settings: Settings, dataset: Dataset) -> Inheritance:
    """Gathers the earlier runs' splits."""
    history, warnings = SplitHistory.empty(), []
    for flag, folder in _earlier_runs(settings):
        if (known := _history_of(folder, dataset)) is None:
            if folder.config().class_names == tuple(dataset.class_names):
                warnings.append(_unknown_history(flag, folder))
            continue
        known = known.at_size_of(dataset, functools.partial(resized, dataset, settings.data))
        privacy = settings.aggregation.privacy_flag
        if privacy and np.any(known.of_images(dataset) == Split.TRAIN):
            raise InputError(
                f"A --{flag} that was trained on these images would void {privacy}. Leave one of "
                "the two flags out."
            )
        history += known
    return Inheritance(history, warnings)


def announce(history: SplitHistory, dataset: Dataset) -> None:
    earlier = history.of_images(dataset)
    if known := np.sum(earlier != Split.UNASSIGNED):
        _log.info("%s of %s images keep an earlier run's split.", f"{known:,}", f"{len(earlier):,}")


def warnings(history: SplitHistory, dataset: Dataset, splits: Splits) -> list[str]:
    """Returns a warning for each conflict between the inherited splits and this run's."""
    was_trained_on, found = history.of_images(dataset) == Split.TRAIN, []
    given_test = splits.train[dataset.splits[splits.train] == Split.TEST]
    if moved := was_trained_on[given_test].sum():
        found.append(
            f"An earlier run was trained on {moved:,} of the data's test images, so they are "
            "training images here too."
        )
    if seen := was_trained_on[splits.validation].sum():
        found.append(
            f"An earlier run was trained on {seen:,} validation images, whose scores will flatter."
        )
    return found


def _earlier_runs(settings: Settings) -> Iterator[tuple[str, RunFolder]]:
    for flag, path in ("start", settings.start.start), ("teacher", settings.extra_data.teacher):
        if path and RunFolder(path).partition_file.exists():  # A teacher may be a checkpoint.
            yield flag, RunFolder(path)


def _history_of(folder: RunFolder, ours: Dataset) -> SplitHistory | None:
    """Reads a run's splits, or works them out from its data if that is still there."""
    config = folder.config()
    if (history := folder.split_history()) or config.at_sites:
        return history
    if ours.fingerprint == config.data_fingerprint:
        return SplitHistory.of(ours, folder.partition())
    if os.path.exists((data := config.settings.data).dataset) or data.dataset == "digits":
        with contextlib.suppress(InputError):  # Any other name could start a download.
            return SplitHistory.of(reopening.find(folder, data).dataset, folder.partition())
    return None


def _unknown_history(flag: str, folder: RunFolder) -> str:
    advice = (
        "Its images are at its sites."
        if folder.config().at_sites
        else "If you still have its data, lct export --run=RUN --dataset=DATA records them."
    )
    return (
        f"It is not known which images the --{flag} run was trained on. If some of them are test "
        f"images here, the scores will flatter. {advice}"
    )

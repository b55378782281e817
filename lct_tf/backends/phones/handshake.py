"""Waits for phones before the first round, and configures a run for the images they hold."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np

from lct_tf.backends.phones.roster import Phone
from lct_tf.backends.phones.session import Session
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError, RunError
from lct_tf.runs.config import RunConfig
from lct_tf.settings import CoordinatorSettings, SplitSettings

_log = logging.getLogger(__name__)

Configure = Callable[[Partition], RunConfig]


def shake_hands(
    session: Session, configure: Configure, settings: CoordinatorSettings, start_at: int | None
) -> tuple[RunConfig, Partition]:
    """Waits for the Start button or for `start_at` phones, and reports what prevents a start."""
    until, tried, outcome = time.monotonic() + settings.patience, None, None
    while time.monotonic() < until:
        if (present := session.roster.present()) != tried:
            tried = present
            try:
                partition = _checked_partition(present, session.config, settings.quorum or 1)
                outcome, session.obstacle = (configure(partition), partition), None
            except InputError as error:
                outcome, session.obstacle = None, str(error)
                session.start_requested.clear()
                if start_at and len(present) >= start_at:
                    _log.info("Not starting yet. %s", error)
        if outcome and (session.start_requested.is_set() or len(present) >= (start_at or np.inf)):
            return outcome
        time.sleep(0.25)
    raise RunError(
        f"Nothing was trained within --patience. {session.obstacle or 'Nobody pressed Start.'}"
    )


def partition_of(phones: Sequence[Phone], splits: SplitSettings) -> Partition:
    rows, classes = [phone.rows(splits) for phone in phones], len(phones[0].class_counts)
    counts = [
        np.bincount(phone.labels[own["train"]], minlength=classes)
        for phone, own in zip(phones, rows, strict=True)
    ]
    held_out = (sum(len(own[split]) for own in rows) for split in ("validation", "test"))
    return Partition.of_counts([phone.name for phone in phones], np.stack(counts), *held_out)


def _checked_partition(phones: Sequence[Phone], draft: RunConfig, quorum: int) -> Partition:
    if not phones:
        raise InputError("No phone is here yet.")
    if len(phones) < quorum:
        raise InputError(f"--quorum is {quorum}, and only {len(phones)} of them are here.")
    partition = partition_of(phones, draft.settings.splits)
    if np.count_nonzero(partition.class_counts.sum(axis=0)) < 2:
        raise InputError("The phones that are here have photographs of only one class.")
    if not len(partition.test):
        raise InputError("No phone has enough photographs of a class to hold one out for testing.")
    return partition

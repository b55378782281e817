"""Finds the round that scored best on the validation images, and its checkpoint."""

import itertools

from lct_tf.errors import InputError
from lct_tf.runs.checkpoints import Checkpoint, Checkpoints
from lct_tf.runs.metrics import MetricsLog, Record
from lct_tf.settings import Settings

BEST_BY = "validation_balanced_accuracy"
VALIDATORS = "validators"  # A checksum of how many phones had joined, and which were scored.


def replaces(record: Record, best: Record) -> bool:
    """Says whether a new round becomes the best one. In a tie it does."""
    return not _are_comparable(record, best) or record[BEST_BY] >= best[BEST_BY]


def best_record(metrics: MetricsLog, settings: Settings, last_round: int) -> Record:
    records = metrics.through(last_round, lambda number: [BEST_BY] * settings.may_keep(number))
    candidates = [record for record in reversed(records) if settings.may_keep(record["round"])]
    latest = itertools.takewhile(lambda record: _are_comparable(record, candidates[0]), candidates)
    return max(latest, key=lambda record: record[BEST_BY])


def best_checkpoint(checkpoints: Checkpoints, best: Record) -> Checkpoint:
    number, stored = best["round"], checkpoints.best()
    if stored and stored.round == number:
        return stored
    if recent := checkpoints.of_round(number):
        return recent
    if stored and stored.round > number:  # It is saved before its round is finished.
        return stored
    raise InputError(
        f"{checkpoints.best_path}, which held round {number}, is damaged or "
        "missing. Put it back, or train again with a new --out."
    )


def _are_comparable(one: Record, other: Record) -> bool:
    """Tells whether two rounds were validated on the same phones, and so can be compared."""
    return one.get(VALIDATORS) == other.get(VALIDATORS)

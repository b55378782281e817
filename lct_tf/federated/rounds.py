"""The loop over rounds: train, evaluate, save."""

import contextlib
import logging
from collections.abc import Callable
from typing import NamedTuple

from lct_tf import trees
from lct_tf.federated import evaluation, privacy
from lct_tf.federated.federation import Federation, Record
from lct_tf.federated.plan import global_weights
from lct_tf.federated.progress import Progress
from lct_tf.models import pruning
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.divergence import divergence
from lct_tf.runs.folder import BEST_BY, RunFolder
from lct_tf.settings import Execution
from lct_tf.settings.learning import FINAL_ROUNDS
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


class Loop(NamedTuple):
    folder: RunFolder
    execution: Execution
    engine: str
    refit: Callable[[Arrays], Federation]  # The same federation for a model with fewer heads.
    tests_kept_rounds_only: bool = False


def run_rounds(federation: Federation, checkpoint: Checkpoint | None, loop: Loop) -> Checkpoint:
    """Goes on from `checkpoint` to the last round, saving after each."""
    settings, folder, execution = federation.settings, loop.folder, loop.execution
    last = settings.method.rounds
    interval = execution.evaluate_every or evaluation.evaluation_interval(
        settings, federation.partition
    )
    final_rounds = 1 if loop.tests_kept_rounds_only else FINAL_ROUNDS
    checkpoint = checkpoint or federation.start()
    keeps_best, classes = settings.scoring.keep == "best", len(federation.partition.class_shares)
    records, best = _rewind(folder, checkpoint.round, keeps_best)
    has_warned = False
    progress = Progress(settings.round_name, checkpoint.round, last, execution.progress)
    with contextlib.closing(progress):
        while checkpoint.round < last:
            federation, checkpoint = _after_pruning(federation, checkpoint, loop)
            if settings.aggregation.is_private:
                privacy.spend_a_round(folder, settings, checkpoint.round)
            checkpoint, record = federation.run_round(checkpoint, progress.advance)
            is_final = checkpoint.round > last - final_rounds
            is_due = is_final or checkpoint.round % interval == 0
            if is_due or keeps_best:
                record |= federation.accuracies(checkpoint, "validation")
            is_best = keeps_best and record[BEST_BY] >= best
            if is_final or is_best or (is_due and not loop.tests_kept_rounds_only):
                record |= federation.accuracies(checkpoint, "test")
            # The checkpoint comes last: whatever is cut short before it is simply done again.
            if is_best:
                best = record[BEST_BY]
                folder.checkpoints.save_best(checkpoint)
            folder.metrics.append(record | {"engine": loop.engine})
            folder.checkpoints.save(checkpoint)
            progress.end_round(record)
            records.append(record)
            if not has_warned and (warning := divergence(records, settings, classes)):
                progress.clear()
                _log.warning("%s It may recover; if not, lower the learning rates.", warning)
                has_warned = True
    return checkpoint


def _rewind(folder: RunFolder, done: int, keeps_best: bool) -> tuple[list[Record], float]:
    """Takes the folder back to a round. Returns the records and the best score up to there."""
    records, best = folder.metrics.through(done), 0.0
    if keeps_best and done:
        best = folder.best_record(done)[BEST_BY]
        folder.checkpoints.save_best(folder.best_checkpoint(done))
    if (finished := folder.last_round()) > done:
        _log.warning("Round %d has no whole checkpoint; going on after round %d.", finished, done)
    folder.checkpoints.rewind(done)
    folder.metrics.rewind(done)
    return records, best


def _after_pruning(
    federation: Federation, checkpoint: Checkpoint, loop: Loop
) -> tuple[Federation, Checkpoint]:
    """Cuts out the heads that the server has marked, if any training is left to make up for it."""
    if checkpoint.round >= federation.settings.method.training_rounds:
        return federation, checkpoint
    kept = trees.branch(checkpoint.state, f"algorithm/{pruning.KEPT_UNITS}")
    weights = pruning.without_units(global_weights(checkpoint.state), kept)
    widths = pruning.encoder_widths(weights)
    if widths != federation.plan.traits.encoder_widths:
        federation = loop.refit(weights)
    if all(units.all() for units in kept.values()):
        return federation, checkpoint
    return federation, Checkpoint(checkpoint.round, federation.plan.initial_state(weights), {})

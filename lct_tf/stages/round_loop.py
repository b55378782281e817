"""Runs the loop over rounds, each of which takes a step, evaluates and saves."""

import contextlib
import logging
import math
import time
import zlib
from collections.abc import Callable

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.metrics import accuracies_of
from lct_tf.federated import privacy
from lct_tf.federated.tasks import evaluate
from lct_tf.runs.best import BEST_BY, VALIDATORS, best_checkpoint, best_record, replaces
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.divergence import divergence, not_finite
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import Record
from lct_tf.runs.tensorboard import scalars
from lct_tf.settings.learning import FINAL_ROUNDS
from lct_tf.stages.progress import Progress
from lct_tf.stages.rule_options import rule_options
from lct_tf.stages.run import OnRound, Run

_log = logging.getLogger(__name__)

_INFERENCE_COST = 0.3  # The rough cost of inference, relative to a training step.
_EVALUATION_SHARE = 0.1  # Evaluation takes about this share of the training time.

OnClient = Callable[[float], None]  # Is called with each share of a round that is done.
Step = Callable[[Run, Checkpoint, OnClient], tuple[Checkpoint, Record]]


def run_rounds(run: Run, step: Step, checkpoint: Checkpoint, until: int) -> None:
    settings, folder, classes = run.config.settings, run.folder, len(run.config.class_names)
    last = settings.method.rounds
    interval = run.execution.evaluate_every or _evaluation_interval(run)
    tests_regularly = run.tested_rounds == "regular"
    records, best = _rewind(folder, checkpoint.round, settings.scoring.is_selective)
    has_warned = bool(divergence(records, settings, classes))
    shown, has_threshold = run.execution.progress, bool(rule_options(folder, run.export)["target"])
    progress = Progress(settings.round_name, checkpoint.round, last, shown, has_threshold)
    with contextlib.closing(progress), contextlib.ExitStack() as stack:
        listeners: list[OnRound] = []
        if run.execution.tensorboard:
            listeners.append(stack.enter_context(scalars(folder.tensorboard_folder, records)))
        listeners += run.listeners
        while checkpoint.round < until:
            if settings.aggregation.is_private:
                privacy.spend_a_round(folder, settings, checkpoint.round)
            started = time.perf_counter()
            checkpoint, record = step(run, checkpoint, progress.advance)
            if not trees.all_finite(checkpoint.state):
                raise not_finite("The server's weights", checkpoint.round, settings)
            record = {"round": checkpoint.round, **record, "seconds": time.perf_counter() - started}
            run.checkpoint = checkpoint
            is_final = checkpoint.round > last - (FINAL_ROUNDS if tests_regularly else 1)
            is_due = is_final or checkpoint.round % interval == 0
            competes = settings.may_keep(checkpoint.round)
            if is_due or competes:
                record |= accuracies(run, "validation")
            if competes:  # Every phone with validation images may be absent.
                record.setdefault(BEST_BY, 0.0)
            is_best = competes and replaces(record, best)
            if is_final or is_best or (is_due and tests_regularly):
                record |= accuracies(run, "test")
            # The checkpoint comes last: whatever is cut short before it is simply done again.
            if is_best:
                best = record
                folder.checkpoints.save_best(checkpoint)
            folder.metrics.append(record := record | {"engine": run.engine})
            folder.checkpoints.save(checkpoint)
            progress.end_round(record)
            for listener in listeners:
                listener(dict(record))
            records.append(record)
            if not has_warned and (warning := divergence(records, settings, classes)):
                progress.clear()
                _log.warning("%s It may recover; if not, lower the learning rates.", warning)
                has_warned = True


def accuracies(run: Run, split: str) -> Record:
    if run.tested_rounds == "none" or not len(getattr(run.backend.partition, split)):
        return {}
    inputs = {"weights": run.latest_weights, "split": split, "round": run.rounds_done}
    counts, answered = trees.total([]), []
    for client, answer in run.backend.gather(evaluate.TASK, inputs):
        counts = trees.total([counts, answer])
        answered.append(client)
    found = accuracies_of(counts) if answered and counts["confusion"].any() else {}
    record: Record = {f"{split}_{name}": value for name, value in found.items()}
    if split == "validation" and run.config.on_phones:
        known = len(run.backend.partition.client_names)
        record[VALIDATORS] = zlib.crc32(repr((known, answered)).encode())
    return record


def who_counted(run: Run, clients: list[int]) -> Record:
    names = sorted(run.backend.partition.client_names[clients].tolist())
    return {"clients": len(clients)} | ({"sites": names} if run.config.at_sites else {})


def _evaluation_interval(run: Run) -> int:
    settings, partition = run.config.settings, run.backend.partition
    clients_a_round = np.mean(settings.method.cohort_sizes)
    trained = clients_a_round * partition.client_sizes.mean() * settings.epochs_a_round
    evaluated = len(partition.test) + len(partition.validation)
    return math.ceil(evaluated * _INFERENCE_COST / (trained * _EVALUATION_SHARE))


def _rewind(folder: RunFolder, done: int, keeps_best: bool) -> tuple[list[Record], Record]:
    """Takes the folder back to a round. Returns the records and the best one up to there."""
    records, best = folder.metrics.through(done), {BEST_BY: 0.0}
    if keeps_best and done:
        best = best_record(folder.metrics, folder.config().settings, done)
        folder.checkpoints.save_best(best_checkpoint(folder.checkpoints, best))
    if (finished := folder.last_round()) > done:
        _log.warning("Round %d has no whole checkpoint; going on after round %d.", finished, done)
    folder.checkpoints.rewind(done)
    folder.metrics.rewind(done)
    return records, best

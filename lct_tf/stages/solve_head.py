"""Runs the rounds that solve the last layer in closed form, from all clients' sums."""

import functools
import logging

import numpy as np

from lct_tf import quiet, trees
from lct_tf.errors import DivergenceError
from lct_tf.federated import privacy
from lct_tf.federated.backend import class_totals
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import compare_heads, feature_sums, private_sums
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.metrics import Record
from lct_tf.stages.round_loop import OnClient, run_rounds, who_counted
from lct_tf.stages.run import Run
from lct_tf.training import private_head, solved_head
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


def solve_first(run: Run) -> None:
    if run.config.settings.method.solve_first and not run.checkpoint:
        run.backend.load(run.job)
        weights = run.latest_weights or run.call(Worker.initial_weights)
        step = _private_round if run.config.settings.aggregation.epsilon else solving_round
        run_rounds(run, step, Checkpoint(0, _as_state(weights), {}), 1)


def solve_head(run: Run) -> None:
    if run.checkpoint and run.rounds_done < (last := run.config.settings.method.rounds):
        run.backend.load(run.job)
        run_rounds(run, solving_round, run.checkpoint, last)


def solving_round(run: Run, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
    backend, inputs = run.backend, {"weights": global_weights(before.state)}
    total: Arrays = {}
    counted = []
    for client, sums in backend.gather(feature_sums.TASK, inputs):
        total = trees.total([total, sums])
        counted.append(client)
        on_client(1 / len(backend.partition.client_names))
    if not trees.all_finite(total):
        raise DivergenceError(
            "The global model's outputs are not finite. Try a lower learning rate."
        )
    sent = len(counted) * (trees.size_in_bytes(total) + 2 * total["counts"].nbytes)
    lacks_much = (2 * total["counts"] < class_totals(backend)).any()
    head = solved_head.solve_head(total | trees.branch(total, "message"), _class_weights(run))
    if not before.round:
        head = solved_head.softened(head)
    is_blank = ~inputs["weights"][f"trainable/{solved_head.HEAD}.kernel"].any(axis=0)
    if is_blank[total["counts"] > 0].any():  # Some class has no trained weights to go back to.
        if lacks_much:
            _log.warning(
                "The last layer is solved without the clients that hold most of some class."
            )
    elif lacks_much:
        _log.warning("The last layer stays as trained: absent clients hold most of some class.")
        head = {}
    elif not before.round and not total["counts"].all():
        _log.warning("The last layer stays as it was in --start: some class has no image here.")
        head = {}
    elif not _is_better(run, head, inputs):
        head = {}
    return _outcome(run, before, head, counted, sent)


def _is_better(run: Run, head: Arrays, inputs: dict[str, Arrays]) -> bool:
    """Tells whether the solved layer is at least as accurate as the trained one."""
    answers = run.backend.gather(compare_heads.TASK, inputs | {"head": head})
    trained, solved = trees.total(each for _, each in answers)["hits"] @ _class_weights(run)
    return bool(solved >= trained)


def _private_round(run: Run, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
    folder, settings = run.folder, run.config.settings
    privacy.record_image_budget(folder, settings)

    def total(name: str, **more: np.ndarray) -> privacy.NoisyTotal:
        inputs = {"weights": global_weights(before.state), "once": True, "keep_as": name, **more}
        ask = functools.partial(run.backend.gather, private_sums.TASK, inputs)
        kept = privacy.total_once(
            folder, settings, name, lambda: privacy.noisy_total(ask(), settings)
        )
        on_client(0.5)
        return kept

    first = total("direction").sums
    second, counted, deviation = total("regression", **first)
    head = private_head.solve_head(second, first["direction"], deviation, _class_weights(run))
    return _outcome(run, before, head, counted, len(counted) * trees.size_in_bytes(first | second))


def _outcome(
    run: Run, before: Checkpoint, head: Arrays, counted: list[int], sent: int
) -> tuple[Checkpoint, Record]:
    record = {"examples": 0, "uplink_bytes": sent, "head": "solved" if head else "trained"}
    after = Checkpoint(before.round + 1, before.state | _as_state(head), before.client_rounds)
    return after, who_counted(run, counted) | record


def _as_state(weights: Arrays) -> Arrays:
    return trees.flatten({"algorithm": {"weights": weights}})


def _class_weights(run: Run) -> np.ndarray:
    training, shares = run.config.settings.training, run.job.class_shares
    if not training.class_weights:
        return np.ones(len(shares), np.float32)
    quiet.import_tensorflow()
    from lct_tf.training.losses import weights_of_classes

    return np.asarray(weights_of_classes(training, shares))

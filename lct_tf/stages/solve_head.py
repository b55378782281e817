"""The round in which nobody trains, and the last layer is solved from all clients' sums."""

import logging

import numpy as np

from lct_tf import quiet, trees
from lct_tf.errors import DivergenceError
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import compare_heads, feature_sums
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.metrics import Record
from lct_tf.stages.round_loop import OnClient, run_rounds, who_counted
from lct_tf.stages.run import Run
from lct_tf.training import solved_head
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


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
            "The global model's outputs are not finite. Try a lower --learning_rate."
        )
    if (2 * total["counts"] < backend.partition.class_counts.sum(axis=0)).any():
        _log.warning("The last layer stays as trained: absent sites hold most of some class.")
        head: Arrays = {}
    else:
        head = _better_head(run, total, inputs)
    record = who_counted(run, counted) | {
        "examples": 0,
        "uplink_bytes": len(counted) * (trees.size_in_bytes(total) + 2 * total["counts"].nbytes),
        "head": "solved" if head else "trained",
    }
    changes = trees.flatten({"algorithm": {"weights": head}})
    return Checkpoint(before.round + 1, before.state | changes, before.client_rounds), record


def _better_head(run: Run, total: Arrays, inputs: dict[str, Arrays]) -> Arrays:
    """Returns the solved layer, or nothing if it is the worse one, as after long training."""
    quiet.import_tensorflow()
    from lct_tf.training.losses import weights_of_classes

    by_class = np.asarray(weights_of_classes(run.config.settings.training, run.job.class_shares))
    head = solved_head.solve_head(total | trees.branch(total, "message"), by_class)
    answers = run.backend.gather(compare_heads.TASK, inputs | {"head": head})
    trained, solved = trees.total(each for _, each in answers)["hits"] @ by_class
    return head if solved >= trained else {}

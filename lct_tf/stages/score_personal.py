"""Scores each client's personal model beside the global one, after the last round."""

import logging
import math
from typing import Any

import numpy as np

from lct_tf import files, trees, user_code
from lct_tf.errors import InputError
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.plan import RoundPlan, global_weights
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks.score_personal import TASK
from lct_tf.federated.worker import Worker
from lct_tf.report.tables import write_csv
from lct_tf.runs.client_store import PERSONAL
from lct_tf.settings.algorithms import known_traits
from lct_tf.stages.run import Run

_log = logging.getLogger(__name__)


def score_personal(run: Run, is_compared: bool = False) -> None:
    """Scores the personal models. With `is_compared`, a run without any uses its global one."""
    folder, backend = run.folder, run.backend
    if folder.personal_scores(is_compared=True):
        return
    if not (plan := personal_plan(run)) and not is_compared:
        return
    backend.load(run.job.fitted_to(weights := global_weights(folder.kept_checkpoint().state)), plan)
    found: dict[str, Any] = {"round": run.rounds_done, "is_personal": bool(plan)}
    for split in (each for each in ("validation", "test") if len(getattr(backend.partition, each))):
        inputs = {"weights": weights, "split": split, "keep_as": PERSONAL}
        answers = backend.gather(TASK, inputs, own=lambda n: recalled(run, n) if plan else {})
        scores = {n: each["accuracies"].tolist() for n, each in answers if each["has_images"]}
        found[split] = _summary(np.array(list(scores.values()))) if scores else None
    rows = ((str(backend.partition.client_names[n]), *each) for n, each in scores.items())
    write_csv(folder.personal_scores_table, ("client", "global", "personal"), rows, files.SHARED)
    folder.save_json(folder.personal_scores_file, found)


def personal_plan(run: Run) -> RoundPlan | None:
    """Returns the run's round, if its algorithm has personal models."""
    algorithm = run.config.settings.method.algorithm
    may_have = user_code.is_named(algorithm) or known_traits(algorithm).get("personal")
    if not (may_have and run.checkpoint and run.checkpoint.client_rounds):
        return None
    if user_code.fingerprint(run.config.settings.code_names) != run.config.code_fingerprint:
        raise InputError(f"{algorithm} has changed since this run began.")
    plan = run.backend.plan or round_plan("direct", run.job.fitted_to(run.latest_weights))
    if not plan.traits.features["personal"]:
        _warn_of_untrained_layers(run)
    return plan if plan.traits.features["personal"] else None


def recalled(run: Run, client: int) -> Inputs:
    counted = run.checkpoint and run.checkpoint.client_rounds.get(client)
    return {"recall": [counted] if counted else []}


def _summary(accuracies: np.ndarray) -> dict[str, Any]:
    """Averages the accuracies over all clients, and over each model's worst tenth of them."""
    worst = np.sort(accuracies, axis=0)[: math.ceil(len(accuracies) / 10)]
    names = "global", "personal", "global_worst_tenth", "personal_worst_tenth"
    means = np.concatenate([accuracies.mean(axis=0), worst.mean(axis=0)]).tolist()
    return dict(zip(names, means, strict=True)) | {"clients": len(accuracies)}


def _warn_of_untrained_layers(run: Run) -> None:
    if not hasattr(run.backend, "job"):
        run.backend.load(run.job)
    first = run.folder.start_weights() or run.call(Worker.initial_weights)
    moved: dict[str, bool] = {}
    for name, each in trees.branch(run.latest_weights, "trainable").items():
        layer, has_moved = name.split(".")[0], not np.array_equal(each, first[f"trainable/{name}"])
        moved[layer] = moved.get(layer, False) or has_moved
    if untrained := [layer for layer in moved if not moved[layer]]:
        _log.warning(
            "The scored model's %s never changed at the server. If clients keep their own, give "
            "the algorithm personal_weights, so that each is scored with those.",
            ", ".join(untrained),
        )

"""Runs leave-one-site-out validation, which scores each site on a model trained without it."""

import dataclasses
import logging
from typing import Any

from lct_tf.errors import LctError
from lct_tf.evaluation.intervals import SCORES
from lct_tf.federated.backend import all_scores
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import score
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.stages.fit_rule import with_rule
from lct_tf.stages.helper_run import train_helper
from lct_tf.stages.rule_options import rule_options
from lct_tf.stages.run import Run

_log = logging.getLogger(__name__)


def held_out_sites(run: Run) -> list[dict[str, Any]] | None:
    """Trains or resumes a run without each site, and scores it on that site."""
    settings, rows = run.config.settings, []
    if not settings.scoring.held_out_sites or run.folder.last_round() < settings.method.rounds:
        return None
    kept = "examples", *SCORES, "intervals", "calibration_error"
    for site, name in enumerate(run.backend.partition.client_names.tolist()):
        run.backend.held_out_site = site
        try:
            scores = _scores_without(run, site, name) | {"problem": None}
        except LctError as error:  # The run's own model does not depend on this one.
            _log.warning("%s", problem := f"The run without {name} has no scores. {error}")
            scores = dict.fromkeys(kept) | {"examples": 0, "intervals": dict.fromkeys(SCORES)}
            scores["problem"] = problem
        finally:
            run.backend.held_out_site = None
        rows.append({"site": name} | {key: scores[key] for key in (*kept, "problem")})
    return rows


def _scores_without(run: Run, site: int, name: str) -> dict[str, Any]:
    backend, config = run.backend, _config_without(run, site)
    with (folder := RunFolder(run.folder.held_out_folder / str(site))).locked():
        if not folder.holds_run():
            folder.create(config, backend.partition)
        folder.save_config(config)  # The run may have been extended.
        fold = run.helper(folder, config)
        # Without the zero, a fold would keep a target that the run has given up.
        targets = rule_options(run.folder, run.export)["target"] or {"sensitivity": 0}
        fold.export = dataclasses.replace(fold.export, **{f"min_{k}": targets[k] for k in targets})
        if fold.rounds_done < config.settings.method.rounds:
            _log.info("Training without %s.", name)
        train_helper(fold)
        weights = global_weights(folder.kept_checkpoint().state)
        inputs = {"weights": with_rule(fold, weights, tells_unfamiliar=False), "split": "all"}
        return all_scores(backend, dict(backend.gather(score.TASK, inputs)), inputs)


def _config_without(run: Run, site: int) -> RunConfig:
    config, others = run.config, len(run.backend.partition.client_names) - 1
    sizes = dict.fromkeys(str(min(each, others)) for each in config.settings.method.cohort_sizes)
    method = dataclasses.replace(config.settings.method, clients_per_round="-".join(sizes))
    return dataclasses.replace(
        config,
        settings=dataclasses.replace(config.settings, method=method),
        dataset_name=f"{config.dataset_name}, fold {site + 1}",  # So that clients are set up anew.
    )

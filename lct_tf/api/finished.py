"""Working again from a run folder."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf.api import machinery, reopening
from lct_tf.api.finishing import finish_run
from lct_tf.api.prediction import read_model_file
from lct_tf.api.result import Result
from lct_tf.api.scoring import all_scores
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import with_stored_dataset
from lct_tf.errors import InputError
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import (
    EVALUATE_OPTIONS,
    EXPORT_OPTIONS,
    EvaluationSettings,
    Execution,
    ExportSettings,
    MovedData,
)

_log = logging.getLogger(__name__)


def export_run(run: str | os.PathLike[str], **options: Any) -> Result:
    """Exports and checks the run's model. Each option is a flag of `lct export`."""
    given = accept(with_stored_dataset(options), EXPORT_OPTIONS)
    folder, execution, export = RunFolder(run), Execution.pick(given), ExportSettings.pick(given)
    config = folder.config()
    with folder.locked():
        folder.kept_checkpoint()
        dataset = _data_of(folder, MovedData.pick(given))
        reopening.record_splits(folder, dataset)
        with machinery.running_workers(config, dataset, execution) as runner:
            return finish_run(folder, dataset, runner, export)


def evaluate_run(run: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """Scores the run's model, and any int8 form of it. Each option is a flag of `lct evaluate`."""
    given = accept(with_stored_dataset(options), EVALUATE_OPTIONS)
    folder, wanted = RunFolder(run), EvaluationSettings.pick(given)
    split = wanted.split
    config, partition, checkpoint = folder.config(), folder.partition(), folder.kept_checkpoint()
    rows = getattr(partition, split)
    if not len(rows):
        raise InputError(f"{folder.path} has no {split} split. Train with --validation_fraction.")
    exported = (folder.result() or {}).get("kept_round", checkpoint.round)
    if exported != checkpoint.round:
        _log.warning(
            "The int8 model is of round %d, and the float one of round %d.",
            exported,
            checkpoint.round,
        )
    model = read_model_file(folder.model_file).content if folder.model_file.exists() else None
    dataset = _data_of(folder, MovedData.pick(given))
    labels = dataset.labels[rows]
    with machinery.running_workers(config, dataset, Execution.pick(given)) as runner:
        from lct_tf.federated import evaluation
        from lct_tf.federated.plan import global_weights

        weights = global_weights(checkpoint.state)
        logits = (
            evaluation.simulated_logits(runner, weights, wanted.simulate, rows)
            if wanted.simulate
            else evaluation.float_logits(runner, weights, rows)
        )
        int8_accuracy = None
        if model:
            answers = evaluation.phone_probabilities(runner, model, rows).argmax(axis=1)
            int8_accuracy = float(np.mean(answers == labels))
    scores = all_scores(logits, rows, dataset, partition, config.settings)
    return {
        "split": split,
        "simulated": wanted.simulate,
        "kept_round": checkpoint.round,
        f"{split}_accuracy": scores["accuracy"],
        "int8_accuracy": int8_accuracy,
        "class_names": list(config.class_names),
    } | scores


def report_run(run: str | os.PathLike[str]) -> Path:
    """Writes the run's `report.html` again, and returns its path."""
    from lct_tf.report.page import write_report

    return write_report(RunFolder(run))


def _data_of(folder: RunFolder, moved: MovedData) -> Dataset:
    config = folder.config()
    if config.at_sites:
        raise InputError("This run's images are at its sites. Give its lct serve command again.")
    changes = {name: value for name, value in vars(moved).items() if value}
    settings = dataclasses.replace(config.settings.data, **changes)
    dataset = reopening.dataset_of(folder, settings)
    if dataset.fingerprint != config.data_fingerprint:
        raise InputError(f"{settings.dataset} does not hold the data that this run was trained on.")
    return dataset

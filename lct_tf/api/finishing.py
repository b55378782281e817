"""The end of a run: score the kept checkpoint, export it, check the export, and report."""

import contextlib
import logging
import statistics
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lct_tf.api.exporting import checked_exports, write_exports
from lct_tf.api.result import Result
from lct_tf.api.scoring import all_scores
from lct_tf.data.dataset import Dataset
from lct_tf.errors import InputError, LctError
from lct_tf.export import checks
from lct_tf.federated.runner import Runner
from lct_tf.report.tables import write_csv
from lct_tf.runs.contributions import contributions
from lct_tf.runs.divergence import divergence
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ExportSettings
from lct_tf.settings.learning import FINAL_ROUNDS
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.federated.exporting import Exporter

_log = logging.getLogger(__name__)

_HEADLINES = (
    *("balanced_accuracy", "top5_accuracy", "baseline_accuracy"),
    *("auc", "positive_class", "sensitivity", "specificity"),
)


def finish_run(
    folder: RunFolder, dataset: Dataset, runner: Runner, export: ExportSettings
) -> Result:
    from lct_tf.federated import evaluation
    from lct_tf.federated.exporting import Exporter
    from lct_tf.federated.plan import global_weights

    config, partition = folder.config(), folder.partition()
    weights, labels = global_weights(folder.kept_checkpoint().state), dataset.labels[partition.test]
    logits = evaluation.float_logits(runner, weights, partition.test)

    def tally_of(_: str, content: bytes) -> Arrays:
        answers = evaluation.phone_probabilities(runner, content, partition.test).argmax(axis=1)
        return checks.tally(logits.argmax(axis=1), answers, labels, len(config.class_names))

    exporter = Exporter.at_clients(runner, config, partition, weights, calibration(folder, export))
    scores = all_scores(logits, partition.test, dataset, partition, config.settings)
    return export_and_report(folder, scores, exporter, export, tally_of)


def calibration(folder: RunFolder, export: ExportSettings) -> str:
    return export.calibration or folder.exports().get("int8", {}).get("calibration") or "minmax"


def export_and_report(
    folder: RunFolder,
    scores: dict[str, Any],
    exporter: "Exporter",
    export: ExportSettings,
    tally_of: Callable[[str, bytes], Arrays],
) -> Result:
    from lct_tf.report.page import write_model_card, write_report

    config, records, kept = folder.config(), folder.history(), folder.kept_record()
    costs, privacy = folder.costs(len(records)), folder.privacy()
    try:
        exports = checked_exports(folder, exporter, export, tally_of)
    except LctError:
        with contextlib.suppress(InputError):
            write_report(folder)
        raise
    answers, labels = (np.sum(scores["confusion"], axis) for axis in (0, 1))
    recent = [r["test_accuracy"] for r in records[-FINAL_ROUNDS:] if "test_accuracy" in r]
    worst = scores["worst_client"] if len(scores["by_client"]) > 1 else None
    result = Result(
        folder=folder.path,
        engine=kept.get("engine", "unknown"),
        rounds=len(records),
        kept_round=kept["round"],
        test_accuracy=scores["accuracy"],
        median_accuracy=statistics.median(recent or [scores["accuracy"]]),
        validation_accuracy=kept.get("validation_accuracy"),
        **{name: scores[name] for name in _HEADLINES},
        worst_client=worst and worst["client"],
        worst_client_accuracy=worst and worst["accuracy"],
        int8_accuracy=exports["int8"].figures["accuracy"],
        int8_agreement=exports["int8"].figures["agreement"],
        int8_bytes=exports["int8"].figures["bytes"],
        collapsed=checks.is_collapsed(answers) and not checks.is_collapsed(labels),
        examples_trained=costs["examples"],
        uplink_bytes=costs["uplink_bytes"],
        train_seconds=costs["seconds"],
        epsilon=privacy["epsilon"] if privacy else None,
        divergence=divergence(records, config.settings, len(config.class_names)),
        sites=contributions(folder, kept["round"], scores),
    )
    write_exports(folder, exports)
    folder.save_json(folder.scores_file, scores, indent=None)
    for path, rows in (
        (folder.class_table, scores["by_class"]),
        (folder.client_table, scores["by_client"]),
    ):
        write_csv(path, list(rows[0]), (row.values() for row in rows))
    folder.save_json(folder.result_file, result.to_json())
    folder.metrics.rewind(result.rounds)  # Puts back a log that was edited or removed.
    write_model_card(folder)
    write_report(folder)
    if result.divergence:
        _log.warning("%s Train again with lower learning rates.", result.divergence)
    if result.collapsed:
        _log.warning(
            "This model answers %r for every test image. Do not ship it: train for longer.",
            config.class_names[answers.argmax()],
        )
    return result

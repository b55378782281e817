"""Ends a run: writes its checked files, scores and report, and tells the clients."""

import logging
import statistics
from typing import Any

import numpy as np

from lct_tf import files, trees
from lct_tf.export import checks
from lct_tf.export.golden import golden_cases
from lct_tf.report.tables import write_csv
from lct_tf.runs.config import RunConfig
from lct_tf.runs.contributions import contributions
from lct_tf.runs.divergence import divergence
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.result import Result
from lct_tf.settings import ExportSettings
from lct_tf.settings.learning import FINAL_ROUNDS
from lct_tf.stages.checked_files import Checked, calibration
from lct_tf.stages.rule_options import rule_options
from lct_tf.stages.run import Run

_log = logging.getLogger(__name__)

_HEADLINES = (
    *("balanced_accuracy", "top5_accuracy", "baseline_accuracy"),
    *("auc", "positive_class", "sensitivity", "specificity", "ppv", "npv", "intervals"),
    *("float_accuracy", "calibration_error", "unsure_share", "rule", "held_out_sites"),
)


def save_export(run: Run, checked: Checked, held_out: list[dict[str, Any]] | None) -> Result:
    """Writes the checked files, their scores, the card and the report."""
    from lct_tf.report.page import write_model_card, write_report

    folder = run.folder
    scores: dict[str, Any] = checked.scores | {"held_out_sites": held_out}
    result = _result(folder, scores, checked.figures["int8"])
    for form, content in checked.contents.items():
        folder.save_model(form, content, golden_cases(content))
    folder.save_json(folder.exports_file, checked.figures)
    folder.save_json(folder.scores_file, scores, indent=None)
    tables = {folder.class_table: scores["by_class"], folder.client_table: scores["by_client"]}
    for path, rows in tables.items():
        write_csv(path, list(rows[0]), (row.values() for row in rows), files.SHARED)
    folder.save_json(folder.result_file, result.to_json())
    folder.rule_options_file.unlink(missing_ok=True)
    folder.metrics.rewind(result.rounds)  # Puts back a log that was edited or removed.
    write_model_card(folder)
    write_report(folder)
    if result.divergence:
        _log.warning("%s Train again with lower learning rates.", result.divergence)
    if result.collapsed:
        answer = run.config.class_names[np.sum(scores["confusion"], axis=0).argmax()]
        _log.warning("This model answers %r for every test image. Do not ship it.", answer)
    return result


def conclude(run: Run, checked: Checked) -> None:
    """Hands the model to real clients, or reviews the mistakes of simulated ones."""
    start = run.folder.start_weights()
    model = {"weights": checked.weights, "ranges": checked.ranges, "start": start}
    run.backend.conclude(trees.flatten(model), checked.answers)


def as_exported(folder: RunFolder, config: RunConfig, export: ExportSettings) -> Result | None:
    """Returns the stored result, if the run is finished and exported with these settings."""
    if not (stored := folder.result()):
        return None
    is_as_asked = (
        config.settings == folder.config().settings
        and stored["rounds"] == config.settings.method.rounds
        and export.formats <= folder.exports().keys()
        and calibration(folder, export) == calibration(folder, ExportSettings())
        and rule_options(folder, export) == rule_options(folder, ExportSettings())
    )
    return Result(folder=folder.path, **stored) if is_as_asked else None


def _result(folder: RunFolder, scores: dict[str, Any], int8: dict[str, Any]) -> Result:
    config, records, kept = folder.config(), folder.history(), folder.kept_record()
    costs, privacy = folder.costs(len(records)), folder.privacy()
    answers, labels = (np.sum(scores["confusion"], axis) for axis in (0, 1))
    recent = [r["test_accuracy"] for r in records[-FINAL_ROUNDS:] if "test_accuracy" in r]
    worst = scores["worst_client"] if len(scores["by_client"]) > 1 else None
    return Result(
        folder=folder.path,
        engine=kept.get("engine", "unknown"),
        rounds=len(records),
        kept_round=kept["round"],
        test_accuracy=scores["accuracy"],
        median_accuracy=statistics.median(recent or [scores["accuracy"]]),
        validation_accuracy=(scores["validation"] or {}).get("accuracy"),
        **{name: scores[name] for name in _HEADLINES},
        worst_client=worst and worst["client"],
        worst_client_accuracy=worst and worst["accuracy"],
        **{f"int8_{name}": int8[name] for name in ("accuracy", "agreement", "bytes")},
        collapsed=checks.is_collapsed(answers) and not checks.is_collapsed(labels),
        examples_trained=costs["examples"],
        uplink_bytes=costs["uplink_bytes"],
        train_seconds=costs["seconds"],
        epsilon=privacy["epsilon"] if privacy else None,
        privacy=privacy and {key: privacy[key] for key in ("epsilon", "delta", "unit")},
        divergence=divergence(records, config.settings, len(config.class_names)),
        personal_scores=(folder.personal_scores() or {}).get("test"),
        sites=contributions(folder, kept["round"], scores),
    )

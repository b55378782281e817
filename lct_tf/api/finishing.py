"""The end of a run: score the kept checkpoint, export it, check the export, and report."""

import logging
import statistics

import numpy as np

from lct_tf import files, seeds
from lct_tf.api.result import Result
from lct_tf.api.scoring import all_scores
from lct_tf.data.dataset import Dataset
from lct_tf.errors import RunError
from lct_tf.export import checks
from lct_tf.export.labels import with_labels
from lct_tf.federated.runner import Runner
from lct_tf.report.tables import write_csv
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution

_log = logging.getLogger(__name__)

_CALIBRATION_IMAGES = 256
_HEADLINES = (
    *("balanced_accuracy", "top5_accuracy", "baseline_accuracy"),
    *("auc", "positive_class", "sensitivity", "specificity"),
)


def finish_run(folder: RunFolder, dataset: Dataset, runner: Runner, execution: Execution) -> Result:
    from lct_tf.export.interpreter import PhoneModel
    from lct_tf.federated import evaluation
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.worker import Worker
    from lct_tf.report.page import write_report

    config, partition, checkpoint = folder.config(), folder.partition(), folder.kept_checkpoint()
    weights, labels = global_weights(checkpoint.state), dataset.labels[partition.test]
    _log.info("Exporting to int8, and checking it in LiteRT on %d test images.", len(labels))
    logits = evaluation.float_logits(runner, weights, partition.test)
    shuffled = seeds.generator(config.settings.method.seed, "calibration").permutation(
        partition.train
    )
    [converted] = runner.map(Worker.convert, [(weights, shuffled[:_CALIBRATION_IMAGES])])
    model = with_labels(converted, config.class_names)
    answers = logits.argmax(axis=1)
    int8_answers = evaluation.int8_probabilities(runner, model, partition.test).argmax(axis=1)
    try:
        if not PhoneModel(model).takes_plain_pixels:
            raise RunError("The int8 model does not take plain 0-255 pixels. It was not written.")
        checks.check_int8(answers, int8_answers, labels, execution.max_int8_drop)
    except RunError:
        write_report(folder)
        raise

    scores = all_scores(logits, partition.test, dataset, partition, config.settings)
    latest = folder.checkpoints.latest() or checkpoint
    records = [record for record in folder.metrics.read() if record["round"] <= latest.round]
    recent = [
        r["test_accuracy"] for r in records[-evaluation.FINAL_ROUNDS :] if "test_accuracy" in r
    ]
    kept = next((record for record in records if record["round"] == checkpoint.round), {})
    worst = scores["worst_client"] if len(scores["by_client"]) > 1 else None
    result = Result(
        folder=folder.path,
        engine=kept.get("engine", "unknown"),
        rounds=latest.round,
        kept_round=checkpoint.round,
        test_accuracy=scores["accuracy"],
        median_accuracy=statistics.median(recent or [scores["accuracy"]]),
        validation_accuracy=kept.get("validation_accuracy"),
        **{name: scores[name] for name in _HEADLINES},
        worst_client=worst and worst["client"],
        worst_client_accuracy=worst and worst["accuracy"],
        int8_accuracy=float(np.mean(int8_answers == labels)),
        int8_agreement=float(np.mean(int8_answers == answers)),
        int8_bytes=len(model),
        collapsed=checks.is_collapsed(answers) and not checks.is_collapsed(labels),
        examples_trained=sum(record["examples"] for record in records),
        uplink_bytes=sum(record["uplink_bytes"] for record in records),
        train_seconds=sum(record["seconds"] for record in records),
    )
    files.write_bytes(folder.model_file, model)
    files.write_json(folder.scores_file, scores, indent=None)
    for path, rows in (
        (folder.class_table, scores["by_class"]),
        (folder.client_table, scores["by_client"]),
    ):
        write_csv(path, list(rows[0]), (row.values() for row in rows))
    files.write_json(folder.result_file, result.to_json())
    write_report(folder)
    if result.collapsed:
        _log.warning(
            "This model answers %r for every test image. Do not ship it: train for longer.",
            config.class_names[answers[0]],
        )
    return result

"""Scores a run, a site's model or an exported file, on held-out images or on new ones."""

import contextlib
import os
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.api.new_data import NewData
from lct_tf.api.opening import Model, open_model
from lct_tf.backends.simulated import Simulated, running_workers
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import with_stored_dataset
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.evaluation import reliability
from lct_tf.evaluation.assessment import Scorer
from lct_tf.evaluation.confidence import describe_rule, split_rule
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.export.labels import read_rule
from lct_tf.federated.backend import all_scores
from lct_tf.federated.job import Job
from lct_tf.federated.runner import Runner
from lct_tf.federated.scored import Scored
from lct_tf.federated.tasks import score
from lct_tf.options import accept
from lct_tf.report.tables import write_csv
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import (
    EVALUATE_OPTIONS,
    READING_OPTIONS,
    EvaluationSettings,
    Execution,
    MovedData,
    ScoringSettings,
)

_FOR_NEW_DATA = "model_file", "against", *(each.name for each in READING_OPTIONS)


def evaluate_run(run: str | os.PathLike[str] | None, **options: Any) -> dict[str, Any]:
    """Scores a model, and any int8 form of it. Each option is a flag of `lct evaluate`."""
    given = accept(with_stored_dataset(options), EVALUATE_OPTIONS)
    wanted = EvaluationSettings.pick(given)
    if not (paths := [each for each in (run, wanted.model_file, wanted.against) if each]):
        raise InputError("--run is needed, or --model_file with --new_data.")
    models = [open_model(path, MovedData.pick(given), path is run) for path in paths]
    _check_flags(given, models)
    out, model = _report_folder(wanted.out, wanted.new_data or models[0].data.dataset), models[0]
    if not wanted.new_data:
        scores = _of_run(model, *model.own_images(), given, out)
        return _reported(scores, f"{model.name}, on its {wanted.split} split", out)
    new = NewData(given, models)
    if model.config:
        with new.as_taken_by(model) as (dataset, partition):
            scores = _of_run(model, dataset, partition, given, out)
    else:
        scores = _of_file(model, new.scored_by(model, model.class_names), given, out)
    if len(models) > 1:
        positive = scores["positive_class"] if len(new.all_classes) == 2 else None
        scorer = Scorer(new.all_classes, np.ones(1), positive)
        scores["difference"] = scorer.difference(*new.compared(models))
    scores |= new.facts() | {"new_accuracy": scores["accuracy"]}
    return _reported(scores, f"{model.name} on {new.name}", out)


def report_at_site(folder: RunFolder, runner: Runner | None = None) -> None:
    """Writes a site's model card, report and gallery from its own test images."""
    from lct_tf.report.page import write_site_card

    model, scores = open_model(folder.path, MovedData(), True), None
    (dataset, partition), config = model.own_images(), model.config
    assert config is not None
    [site] = dataset.client_names
    if len(partition.test):
        scores = _of_run(model, dataset, partition, {}, folder, runner)
        _reported(scores, f"{config.model_name} at {site}", folder)
    rule = describe_rule(split_rule(model.weights)[1], config.class_names)
    write_site_card(folder, config, site, rule, scores)


def _check_flags(given: dict[str, Any], models: list[Model]) -> None:
    if "new_data" not in given:
        for name in (name for name in _FOR_NEW_DATA if name in given):
            raise InputError(f"--{name} goes with --new_data.")
        return
    for name in (name for name in ("dataset", "split", "partition_file") if name in given):
        raise InputError(f"--{name} is for a run's own images, and cannot go with --new_data.")
    if len(models) > 2:
        raise InputError("Give two of --run, --model_file and --against, and not all three.")
    if "simulate" in given and not models[0].config:
        raise InputError("--simulate needs a --run.")


def _report_folder(out: str | None, data: str) -> RunFolder | None:
    if not out:
        return None
    if (folder := RunFolder(out)).holds_run() or folder.site_model_file.exists():
        raise InputError(
            f"{folder.path} holds a run, with a report of its own. Choose another --out."
        )
    if folder.path.resolve().is_relative_to(files.user_path(data).resolve()):
        raise InputError(f"--out={out} lies in the data's own folder. Choose another.")
    with folder.locked():
        return folder


def _of_run(
    model: Model,
    dataset: Dataset,
    partition: Partition,
    given: dict[str, Any],
    out: RunFolder | None,
    runner: Runner | None = None,
) -> dict[str, Any]:
    wanted, config = EvaluationSettings.pick(given), model.config
    assert config is not None
    if not len(getattr(partition, split := wanted.split)):
        raise InputError(f"{model.path} has no {split} split. Train with --{split}_fraction.")
    usual = {} if wanted.new_data else {"group_column": model.data.group_column}
    settings = (config := config.scored_with(usual | given)).settings
    positive_position(config.class_names, settings.scoring.positive_class)
    inputs: dict[str, Any] = {"weights": model.weights, "split": split, "simulate": wanted.simulate}
    inputs["file"] = model.file and model.file.content
    with contextlib.ExitStack() as stack:
        runner = runner or stack.enter_context(running_workers(settings, Execution.pick(given)))
        backend = Simulated(runner, RunFolder(model.path), dataset, partition)
        backend.load(Job(config, partition.class_shares.tolist()))
        answers = dict(backend.gather(score.TASK, inputs))
        scores = all_scores(backend, answers, inputs)
        scores |= backend.scored(answers, inputs).by_client() if wanted.new_data else {}
        if out:
            backend.review(answers, inputs, out.local_folder)
    about = {"split": split, "simulated": wanted.simulate, "kept_round": model.kept_round}
    return _with_usual_keys(about | scores, model)


def _of_file(
    model: Model, scored: Scored, given: dict[str, Any], out: RunFolder | None
) -> dict[str, Any]:
    assert model.file is not None
    rule, scoring = read_rule(model.file.content), ScoringSettings.pick(given)
    point, labels = (rule or {}).get("operating_point") or {}, scored.predictions.labels
    positive = scoring.positive_class or point.get("positive_class")
    scorer = Scorer(model.class_names, np.bincount(labels), positive)
    scores = scored.scores(scorer, scoring.group_names)
    counts = reliability.count_answers(*scored.exported, labels)
    scores |= reliability.scores(counts, "unsure" in model.file.model.output_names)
    scores |= {"rule": rule, "group_column": given.get("group_column")}
    if out:
        scored.review(out.local_folder, positive_position(model.class_names, positive))
    about = {"split": "test", "simulated": None, "kept_round": None} | scored.by_client()
    about |= {"float_accuracy": None, "int8_accuracy": scores["accuracy"]}
    return _with_usual_keys(about | scores, model)


def _with_usual_keys(scores: dict[str, Any], model: Model) -> dict[str, Any]:
    return {
        f"{scores['split']}_accuracy": scores["accuracy"],
        "class_names": list(model.class_names),
        **{"warnings": [], "difference": None, "report": None},
    } | scores


def _reported(scores: dict[str, Any], title: str, out: RunFolder | None) -> dict[str, Any]:
    if not out:
        return scores
    from lct_tf.report.page import write_evaluation

    write_evaluation(out, title, scores)
    rows = scores["by_class"]
    write_csv(out.class_table, list(rows[0]), (row.values() for row in rows))
    if names := scores.get("trained_on"):
        write_csv(out.local_folder / "trained_on.csv", ["file"], zip(names))
    shared = {key: each for key, each in scores.items() if key not in ("trained_on", "skipped")}
    files.write_json(out.scores_file, shared, indent=None)
    return scores | {"report": str(out.report_file)}

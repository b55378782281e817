"""Writes the model card and `report.html`, one file that needs no script, font or network."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from lct_tf import __version__, user_code
from lct_tf.errors import InputError
from lct_tf.files import reading_ours
from lct_tf.report import figures
from lct_tf.report.ranking import mean_scores, omissions
from lct_tf.report.rendering import render
from lct_tf.report.score_figures import score_figures
from lct_tf.report.shown_settings import shown_settings
from lct_tf.runs import copies
from lct_tf.runs.config import RunConfig
from lct_tf.runs.contributions import contributions
from lct_tf.runs.divergence import divergence
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import own_metrics


def write_report(folder: RunFolder) -> Path:
    """Writes the report of the rounds done so far, so it also works on an unfinished run."""
    with _refusing_edits(folder):
        _write_report(folder)
    return folder.report_file


def _write_report(folder: RunFolder) -> None:
    facts, records = _facts(folder), folder.history()
    config, partition, scores = facts["config"], facts["partition"], facts["scores"]
    names, samples = config.class_names, folder.arrays(folder.samples_file)
    trained = [] if config.settings.method.only_solves else records
    unit = config.settings.round_name
    losses = {record["round"]: record["train_loss"] for record in trained if "train_loss" in record}
    # The accuracy by round ignores the threshold, so it would contradict the final scores.
    has_threshold = bool((facts["rule"] or {}).get("operating_point"))
    render(
        folder.report_file,
        **facts,
        rounds_done=records[-1]["round"] if records else 0,
        loss_figure=has_threshold and losses and figures.loss_by_round(losses, unit),
        accuracy_figure=not has_threshold and trained and figures.accuracy_by_round(trained, unit),
        counts_figure=figures.class_counts(
            partition.class_counts, partition.client_names.tolist(), names
        ),
        metrics_figure=(own := own_metrics(records)) and figures.own_metrics({"": own}),
        personal_scores=(folder.personal_scores() or {}).get("test"),
        samples_figure=samples
        and figures.samples(samples["images"], [names[n] for n in samples["labels"]]),
        personal=(personal := folder.personal()),
        personal_means=mean_scores(personal),
        plots=scores and score_figures(scores, names),
        shown_settings=shown_settings(config),
    )


def write_model_card(folder: RunFolder) -> None:
    render(folder.card_file, **_facts(folder), version=__version__)


def write_site_card(
    folder: RunFolder, config: RunConfig, site: str, rule: Any, scores: dict[str, Any] | None
) -> None:
    with reading_ours(path := folder.result_file):
        privacy = json.loads(path.read_bytes()).get("privacy") if path.exists() else None
    unknown = dict.fromkeys(("result", "exports", "sites", "divergence", "omissions"))
    facts: dict[str, Any] = unknown | _about(config) | {"privacy": privacy}
    facts |= {"title": f"{config.model_name} at {site}", "rule": rule, "scores": scores}
    render(folder.card_file, **facts, version=__version__)


def write_evaluation(folder: RunFolder, title: str, scores: dict[str, Any]) -> None:
    """Writes a report that has the scores on some images, and nothing of the training."""
    plots = score_figures(scores, scores["class_names"])
    render(folder.report_file, "evaluation.html", title=title, scores=scores, plots=plots)


def _about(config: RunConfig) -> dict[str, Any]:
    method = config.settings.method
    name = "a solved last layer" if method.only_solves else user_code.short(method.algorithm)
    return {"method": name, "config": config, "settings": config.settings}


def _facts(folder: RunFolder) -> dict[str, Any]:
    config, result, scores = folder.config(), folder.result(), folder.scores()
    sites = contributions(folder, result["kept_round"] if result else None, scores)
    return _about(config) | {
        "title": f"{config.model_name} on {config.dataset_name}",
        "rule": scores and scores.get("rule"),
        "partition": folder.partition(),
        "result": result,
        "scores": scores,
        "exports": folder.exports(),
        "privacy": folder.privacy(),
        "divergence": divergence(folder.history(), config.settings, len(config.class_names)),
        "sites": sites,
        "omissions": omissions(sites),
    }


@contextlib.contextmanager
def _refusing_edits(folder: RunFolder) -> Iterator[None]:
    """Reports edited result files as an `InputError`, in folders that have no copies of them."""
    refusal = InputError(
        f"result.json, scores.json or exports.json in {folder.path} was changed or removed. "
        "lct export writes them again."
    )
    result, scores, exports = folder.result(), folder.scores(), folder.exports()
    if (result or scores or exports) and not (
        result and scores and exports and result["test_accuracy"] == scores["accuracy"]
    ):
        raise refusal
    try:
        yield
    except (jinja2.UndefinedError, KeyError, TypeError, ValueError) as error:
        if copies.saved(folder.result_file) or not result:
            raise
        raise refusal from error

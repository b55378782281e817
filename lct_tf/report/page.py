"""Writes the model card and `report.html`, one file that needs no script, font or network."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from lct_tf import __version__, files, user_code
from lct_tf.errors import InputError
from lct_tf.report import figures
from lct_tf.report.ranking import mean_scores, omissions, worst_first
from lct_tf.report.tables import as_markdown_text
from lct_tf.runs import copies
from lct_tf.runs.contributions import contributions
from lct_tf.runs.divergence import divergence
from lct_tf.runs.folder import RunFolder

_MOST_ROWS = 15


def write_report(folder: RunFolder) -> Path:
    """Writes the report of the rounds done so far, so it also works on an unfinished run."""
    with _refusing_edits(folder):
        _write_report(folder)
    return folder.report_file


def _write_report(folder: RunFolder) -> None:
    facts, records = _facts(folder), folder.history()
    config, partition, scores = facts["config"], facts["partition"], facts["scores"]
    names, samples = config.class_names, folder.arrays(folder.samples_file)
    _render(
        folder.report_file,
        **facts,
        rounds_done=records[-1]["round"] if records else 0,
        accuracy_figure=records
        and not config.settings.method.only_solves
        and figures.accuracy_by_round(records, config.settings.round_name),
        counts_figure=figures.class_counts(
            partition.class_counts, partition.client_names.tolist(), names
        ),
        samples_figure=samples
        and figures.samples(samples["images"], [names[n] for n in samples["labels"]]),
        personal=(personal := folder.personal()),
        personal_means=mean_scores(personal),
        confusion_figure=scores and figures.confusion_matrix(np.array(scores["confusion"]), names),
    )


def write_model_card(folder: RunFolder) -> None:
    _render(folder.card_file, **_facts(folder), version=__version__)


def _facts(folder: RunFolder) -> dict[str, Any]:
    config, result, scores = folder.config(), folder.result(), folder.scores()
    sites = contributions(folder, result["kept_round"] if result else None, scores)
    method = config.settings.method
    return {
        "method": "a solved last layer"
        if method.only_solves
        else user_code.short(method.algorithm),
        "config": config,
        "settings": config.settings,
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
    """Guards folders without copies, whose files are read as they are found."""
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


def _render(path: Path, **facts: Any) -> None:
    """Renders the template that has the same name as `path`."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters |= {
        "count": "{:,}".format,
        "percent": lambda value: "-" if value is None else f"{value:.2%}",
        "short": lambda value: user_code.short(str(value)),
        "area": lambda value: "-" if value is None else f"{value:.3f}",
        "milliseconds": lambda seconds: f"{1000 * seconds:.2f} ms",
        "size": lambda count: "-" if count is None else jinja2.filters.do_filesizeformat(count),
        "text": as_markdown_text,
        "worst": lambda rows, key: worst_first(rows, key)[:_MOST_ROWS],
    }
    files.write_bytes(path, pages.get_template(path.name).render(facts).encode(errors="replace"))

"""`report.html`: one file that needs no script, font or network."""

from pathlib import Path

import jinja2
import numpy as np

from lct_tf import files
from lct_tf.report import figures
from lct_tf.report.ranking import worst_first
from lct_tf.runs.folder import RunFolder

_MOST_ROWS = 15


def write_report(folder: RunFolder) -> Path:
    """Shows as much as the run has got to, so it also serves one that is still going."""
    config, partition = folder.config(), folder.partition()
    records, scores = folder.metrics.read(), folder.scores()
    names = config.class_names
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "count": "{:,}".format,
        "percent": lambda value: "-" if value is None else f"{value:.2%}",
        "area": lambda value: "-" if value is None else f"{value:.3f}",
        "worst": lambda rows, key: worst_first(rows, key)[:_MOST_ROWS],
    }
    page = pages.get_template("report.html").render(
        config=config,
        settings=config.settings,
        partition=partition,
        rounds_done=records[-1]["round"] if records else 0,
        result=folder.result(),
        scores=scores,
        accuracy_figure=records and figures.accuracy_by_round(records, config.settings.round_name),
        counts_figure=figures.class_counts(
            partition.class_counts, partition.client_names.tolist(), names
        ),
        confusion_figure=scores and figures.confusion_matrix(np.array(scores["confusion"]), names),
    )
    files.write_bytes(folder.report_file, page.encode(errors="replace"))
    return folder.report_file

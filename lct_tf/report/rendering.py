"""Fills the templates of this folder, in which users' text stays text."""

from pathlib import Path
from typing import Any

import jinja2

from lct_tf import files, user_code
from lct_tf.report import wording
from lct_tf.report.ranking import worst_first
from lct_tf.report.tables import as_markdown_text
from lct_tf.report.verdicts import verdicts

_MOST_ROWS = 15


def render(path: Path, template: str = "", /, *, mode: int = files.SHARED, **facts: Any) -> None:
    """Renders a template to `path`. By default it is the one with the same name as `path`."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.globals |= {"score_titles": wording.SCORE_TITLES, "subset_scores": wording.SUBSET_SCORES}
    pages.globals |= {"verdicts": verdicts, "export_check": wording.export_check}
    pages.filters |= {
        "count": "{:,}".format,
        "percent": lambda value: "-" if value is None else f"{value:.2%}",
        "points": lambda value: f"{100 * value:.1f} points",
        "short": lambda value: user_code.short(str(value)),
        "score": wording.score,
        "interval": wording.interval,
        "with_interval": wording.with_interval,
        "gap": wording.gap,
        "basis": wording.basis,
        "threshold": wording.threshold,
        "sentences": lambda rule: " ".join(wording.rule_sentences(rule)),
        "milliseconds": lambda seconds: f"{1000 * seconds:.2f} ms",
        "size": lambda count: "-" if count is None else jinja2.filters.do_filesizeformat(count),
        "text": as_markdown_text,
        "worst": lambda rows, key: worst_first(rows, key)[:_MOST_ROWS],
    }
    text = pages.get_template(template or path.name).render(facts)
    files.write_bytes(path, text.encode(errors="replace"), mode)

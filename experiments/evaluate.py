"""Score a model on its run's held-out images, or on new ones."""

from typing import Any

import lct_tf
from lct_tf.report.ranking import worst_first
from lct_tf.report.wording import SCORE_TITLES, export_check, gap, score
from lct_tf.settings import EVALUATE_OPTIONS

from .command import Command, path_flag
from .text import judged, listing, number, paragraphs, score_rows, subset_table, table

_MOST_ROWS = 10


_NOTES = """\
  lct evaluate --run=runs/january --new_data=february --labels=february.csv --out=check"""


def describe(scores: dict[str, Any]) -> str:
    unit = "patient" if scores["patients"] else "image"
    overall = [
        ("Images", f"{scores['examples']:,} ({scores['split']}); 95% intervals are by {unit}"),
        *score_rows(scores),
    ]
    if scores["unfamiliar_share"] is not None:
        overall.append(("Unfamiliar", f"{scores['unfamiliar_share']:.1%} of the images"))
    if check := export_check(scores, {}):
        overall.append(("Export check", check))
    if scores["report"]:
        overall.append(("Report", scores["report"]))
    parts = [listing(overall), _worst(scores["by_class"], "class", "recall", "Recall")]
    if scores["by_site"]:
        parts.append(subset_table(scores["by_site"], "site", "Site"))
    elif scores["by_client"]:
        heading = f"Accuracy on {scores['client_basis']}"
        parts.append(_worst(scores["by_client"], "client", "accuracy", heading))
    if scores["by_group"]:
        parts.append(subset_table(scores["by_group"], "group", scores["group_column"]))
    return paragraphs(
        judged(scores), *parts, scores["difference"] and _paired(scores["difference"])
    )


def _paired(difference: dict[str, Any]) -> str:
    rows = [
        (SCORE_TITLES[n], score(each["first"], n), score(each["second"], n), gap(each, n))
        for n, each in difference.items()
    ]
    return table([("The exported files", "This", "--against", "Paired difference"), *rows])


def _worst(rows: list[dict[str, Any]], name: str, score: str, heading: str) -> str:
    ranked = worst_first(rows, score)[:_MOST_ROWS]
    title = f"worst {len(ranked)} of {len(rows):,}" if len(rows) > len(ranked) else "worst first"
    cells = [(row[name], row["examples"], number(row[score])) for row in ranked]
    return table([(f"{name.capitalize()} ({title})", "Images", heading), *cells])


COMMAND = Command(
    "evaluate",
    __doc__,
    [path_flag("run", "Run", "The run folder, or a site's."), *EVALUATE_OPTIONS],
    notes=_NOTES,
    common="run new_data labels model_file against group_column split dataset out",
    call=lambda run=None, **flags: lct_tf.evaluate_run(run, **flags),
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()

"""Score a run's float and int8 models, overall, by class and by client."""

from typing import Any

import lct_tf
from lct_tf.report.ranking import worst_first
from lct_tf.settings import EVALUATE_OPTIONS

from .command import Command, path_flag
from .text import listing, number, score_rows, table

_MOST_ROWS = 10


def describe(scores: dict[str, Any]) -> str:
    kind = f"simulated {scores['simulated']}" if scores["simulated"] else "float"
    overall = [
        ("Images", f"{scores['examples']:,} ({scores['split']})"),
        (
            "Accuracy",
            f"{scores['accuracy']:.2%} ({kind}), {number(scores['int8_accuracy'])} (int8)",
        ),
        ("Top-5 accuracy", f"{scores['top5_accuracy']:.2%}"),
        *score_rows(scores),
    ]
    return "\n\n".join(
        [
            listing(overall),
            _worst(scores["by_class"], "class", "recall", "Recall"),
            _worst(
                scores["by_client"], "client", "accuracy", f"Accuracy on {scores['client_basis']}"
            ),
        ]
    )


def _worst(rows: list[dict[str, Any]], name: str, score: str, heading: str) -> str:
    ranked = worst_first(rows, score)[:_MOST_ROWS]
    title = f"worst {len(ranked)} of {len(rows):,}" if len(rows) > len(ranked) else "worst first"
    cells = [(row[name], row["examples"], number(row[score])) for row in ranked]
    return table([(f"{name.capitalize()} ({title})", "Images", heading), *cells])


COMMAND = Command(
    "evaluate",
    __doc__,
    [path_flag("run", "Run", "The run folder."), *EVALUATE_OPTIONS],
    required="run",
    call=lambda **flags: lct_tf.evaluate_run(**flags),
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()

"""Score a run's float and int8 models on its test set."""

from typing import Any

import lct_tf
from lct_tf.settings import EVALUATE_OPTIONS

from .command import Command, path_flag
from .text import table


def describe(scores: dict[str, Any]) -> str:
    int8 = scores["int8_accuracy"]
    return table(
        [
            ("Test images", scores["examples"]),
            ("Accuracy", f"{scores['test_accuracy']:.2%}"),
            ("Accuracy in int8", "not exported" if int8 is None else f"{int8:.2%}"),
        ]
    )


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

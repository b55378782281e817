"""Count each model's parameters and multiply-accumulates."""

import dataclasses
from typing import Any

import lct_tf
from lct_tf.options import Rule
from lct_tf.settings import MODEL_OPTIONS

from .command import Command
from .text import table


def describe(models: list[dict[str, Any]]) -> str:
    rows = [(each["name"], each["parameters"], each["macs"]) for each in models]
    return table([("Model", "Parameters", "MACs"), *rows])


_MODEL, *_OTHERS = MODEL_OPTIONS

COMMAND = Command(
    "models",
    __doc__,
    [dataclasses.replace(_MODEL, default=None, rule=Rule("Count only this one.")), *_OTHERS],
    call=lambda **flags: lct_tf.list_models(**flags),
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()

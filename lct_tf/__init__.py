"""Trains a tiny model on images that may not be pooled, and exports it for a phone.

    import lct_tf

    result = lct_tf.federate(dataset="digits", clients=10, beta=0.5, out="runs/digits")
    print(result.int8_accuracy, result.model_file)

The names in `__all__`, `lct_tf.layers` and `lct_tf.methods` are public; see docs/api.md.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lct_tf.errors import InputError, LctError, RunError

if TYPE_CHECKING:
    from lct_tf.api import (
        Result,
        build_model,
        compare,
        describe_data,
        evaluate_run,
        export_model,
        export_run,
        federate,
        join,
        list_models,
        load_model,
        predict,
        preview,
        report_run,
        serve,
        train,
    )

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "LctError",
    "Result",
    "RunError",
    "build_model",
    "compare",
    "describe_data",
    "evaluate_run",
    "export_model",
    "export_run",
    "federate",
    "join",
    "list_models",
    "load_model",
    "predict",
    "preview",
    "report_run",
    "serve",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imports on first use only, so that `lct --help` does not wait for NumPy.
    if name in __all__:
        return getattr(importlib.import_module("lct_tf.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Implements the public functions, which the commands call and `lct_tf` exposes.

TensorFlow takes seconds to import, so modules that need it are imported where they are used,
after the input has been checked.
"""

from lct_tf.api.comparing import compare
from lct_tf.api.data import describe_data
from lct_tf.api.evaluating import evaluate_run
from lct_tf.api.exporting import export_model
from lct_tf.api.joining import join
from lct_tf.api.models import build_model, list_models, load_model
from lct_tf.api.prediction import predict
from lct_tf.api.previewing import preview
from lct_tf.api.runs import export_run, report_run
from lct_tf.api.serving import serve
from lct_tf.api.training import federate, train
from lct_tf.runs.result import Result

__all__ = [
    "Result",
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

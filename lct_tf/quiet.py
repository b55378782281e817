"""Imports TensorFlow without its start-up messages, and no more slowly than need be."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "KERAS_BACKEND": "tensorflow",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Several processes may share one GPU.
}


def import_tensorflow() -> None:
    """Imports TensorFlow quietly. Call this before importing a module that needs it."""
    if "tensorflow" in sys.modules:
        return
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with muted_stderr(), paused_collector():
        if importlib.import_module("tensorflow").__version__.startswith("2.14"):
            # Inside a running absl app, this release makes its context half-way through the
            # import, before eager mode is on, and Keras can then build no model.
            importlib.import_module("tensorflow.python.eager.context")._reset_context()


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    """Pauses the garbage collector, which saves a fifth of the time of a large import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Mutes file descriptor 2, since native code writes there before reading any log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)

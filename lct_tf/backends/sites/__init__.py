"""Trains across real sites. This is the only package that imports Flower."""

import importlib.metadata
import logging
import os

from lct_tf.errors import InputError

_FLOWER = "1.42."  # The version is pinned, since we use parts that are not public.

# Flower reads these as it is imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")


def require_flower() -> None:
    found = next(iter(importlib.metadata.distributions(name="flwr")), None)
    if not (found and found.version.startswith(_FLOWER)):
        raise InputError(
            f"Real sites need Flower {_FLOWER}x, which cannot share the TFF stack. In a new "
            "virtual environment of Python 3.11 or later, in a clone: pip install '.[sites]'"
        )
    logging.getLogger("flwr").disabled = True  # Its messages name node numbers, and not sites.

"""Cutting attention heads out of a model's weights. Importing this does not load TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lct_tf.trees import Arrays

# In a server's state: for each encoder, 1 or 0 for each unit of its attention's width.
KEPT_UNITS = "kept_units"

_QUERY = ".query.bias"


def attention_widths(trainable: Mapping[str, Any]) -> dict[str, int]:
    """Of each encoder: its heads times their width."""
    return {
        name.removesuffix(_QUERY): int(weight.shape[0])
        for name, weight in sorted(trainable.items())
        if name.endswith(_QUERY) and name.replace(_QUERY, ".mlp_hidden.bias") in trainable
    }


def without_units(weights: Arrays, kept_units: Arrays) -> Arrays:
    smaller = dict(weights)
    for encoder, kept in kept_units.items():
        cuts = {
            f"{layer}.{part}": -1
            for layer in ("query", "key", "value")
            for part in ("kernel", "bias")
        }
        for name, axis in (cuts | {"projection.kernel": 0}).items():
            path = f"trainable/{encoder}.{name}"
            smaller[path] = np.compress(kept > 0, weights[path], axis)
    return smaller

"""Prunes heads and MLP units from encoders' weights. Importing this does not load TensorFlow."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lct_tf.trees import Arrays

# The weights that a unit has a slice of, and along which axis.
ATTENTION = {"projection.kernel": 0} | {
    f"{layer}.{part}": -1 for layer in ("query", "key", "value") for part in ("kernel", "bias")
}
MLP = {"mlp_output.kernel": 0, "mlp_hidden.kernel": -1, "mlp_hidden.bias": -1}

_QUERY, _HIDDEN, _BY_HEAD = ".query.bias", ".mlp_hidden.bias", "offset_bias"


def encoder_widths(weights: Mapping[str, Any]) -> dict[str, list[int]]:
    """Gives each encoder's attention width, which is heads times their width, and MLP width."""
    named = _by_name(weights)
    encoders = (name.removesuffix(_QUERY) for name in sorted(named) if name.endswith(_QUERY))
    return {
        name: [int(weights[named[name + part]].shape[0]) for part in (_QUERY, _HIDDEN)]
        for name in encoders
        if name + _HIDDEN in named
    }


def without_units(
    weights: Arrays,
    kept_units: Arrays,
    cuts: Mapping[str, int] = ATTENTION,
    mask: Callable[..., Any] = lambda values, kept, axis: np.compress(kept, values, axis),
) -> Arrays:
    """Cuts out the units that are marked 0. For tensors, `mask` is `tf.boolean_mask`."""
    smaller, named = dict(weights), _by_name(weights)
    for encoder, kept in kept_units.items():
        for name, axis in cuts.items():
            path = named[f"{encoder}.{name}"]
            smaller[path] = mask(weights[path], kept > 0, axis=axis % len(weights[path].shape))
        if cuts is ATTENTION and (path := named.get(f"{encoder}.{_BY_HEAD}", "")):  # Swin's.
            head_width = kept.shape[0] // weights[path].shape[1]
            smaller[path] = mask(weights[path], kept[::head_width] > 0, axis=1)
    return smaller


def pruned(
    weights: Arrays,
    head_widths: Mapping[str, int],
    share: float,
    worth_of: Callable[[str], np.ndarray],
) -> Arrays:
    """Prunes that share of each encoder's heads, rounded down, and of its MLP's units.

    `worth_of` a path gives a number for each weight there; a unit is worth the sum of its own.
    """
    named = _by_name(weights)

    def kept(encoder: str, cuts: Mapping[str, int], group: int) -> np.ndarray:
        slices = (
            np.moveaxis(worth_of(named[f"{encoder}.{n}"]), axis, 0) for n, axis in cuts.items()
        )
        by_unit = np.sum([each.reshape(len(each), -1).sum(axis=1) for each in slices], axis=0)
        worth = by_unit.reshape(-1, group).sum(axis=1)
        ranks = np.argsort(np.argsort(worth, kind="stable"))
        return (ranks >= math.floor(round(share * len(worth), 9))).repeat(group)

    heads = {name: kept(name, ATTENTION, width) for name, width in head_widths.items()}
    units = {name: kept(name, MLP, 1) for name in head_widths}
    return without_units(without_units(weights, heads), units, MLP)


def _by_name(weights: Mapping[str, Any]) -> dict[str, str]:
    """Finds each path by its name, whatever kind of weight it begins with."""
    return {path.rpartition("/")[2]: path for path in weights}

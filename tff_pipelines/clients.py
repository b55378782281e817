"""Turns clients that are given as `tf.data.Dataset`s into the tensors that a process takes."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.data.sources.in_memory import arrays_of
from lct_tf.errors import InputError
from lct_tf.federated.program import Program
from lct_tf.trees import Tree


def as_tensors(program: Program, rate: float, state: Tree, clients: Sequence[Any]) -> list[Tree]:
    """Converts clients to the tensors of a round, with defaults for the fields they leave out."""
    specs, weights = program.data_specs, trees.flatten(state["algorithm"]["weights"])
    given = [{"data": each} if isinstance(each, tf.data.Dataset) else each for each in clients]
    if not given or not all(isinstance(each, Mapping) and "data" in each for each in given):
        raise InputError('Each client must be a tf.data.Dataset, or a dictionary with "data".')
    data = [_fields(each, tuple(specs["images"].shape[1:])) for each in given]
    labels = np.concatenate([each["labels"] for each in data])
    classes = specs["class_shares"].shape[0]
    if not 0 <= labels.min() <= labels.max() < classes:
        raise InputError(
            f"The model has {classes} classes, and the labels run from {labels.min()} to "
            f"{labels.max()}."
        )
    # The state has no round number, so the seed comes from its weights, which change each round.
    round_seed = zlib.crc32(
        b"".join(np.asarray(weights[path]).tobytes() for path in sorted(weights))
    )
    usual: dict[str, Any] = {"learning_rate": rate, "rounds_left": 0}
    usual["class_shares"] = np.bincount(labels, minlength=classes) / len(labels)
    first_state = _nested(program.init_client[1], program.init_client[0](weights=weights))
    filled = (usual | {"seed": [round_seed, number]} | each for number, each in enumerate(data))
    return [
        {
            "data": {n: np.asarray(own[n], spec.dtype.as_numpy_dtype) for n, spec in specs.items()},
            "state": each.get("state") or first_state,
        }
        for own, each in zip(filled, given, strict=True)
    ]


def _fields(client: Mapping[str, Any], image_shape: tuple[int, ...]) -> dict[str, Any]:
    if not isinstance(data := client["data"], tf.data.Dataset):
        return dict(data)
    rest = {key: each for key, each in client.items() if key not in ("data", "state")}
    images, labels = arrays_of(data, image_shape)
    return {"images": images, "labels": labels, **rest}


def _nested(specs: Tree, flat: Mapping[str, Any]) -> Tree:
    return {
        key: _nested(specs[key], trees.branch(flat, key))
        if isinstance(specs[key], Mapping)
        else flat[key]
        for key in sorted(specs)
    }

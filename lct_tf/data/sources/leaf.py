"""LEAF's JSON files of flat grey images (Caldas et al. 2018), such as its FEMNIST."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lct_tf.data import layouts, limits
from lct_tf.data.names import natural_order
from lct_tf.data.source import SPLIT_NAMES, Batch, Contents, Source, Split, version_of
from lct_tf.data.sources.tff_sqlite import CHARACTERS
from lct_tf.errors import InputError
from lct_tf.files import reading


def find(folder: Path) -> list[Path]:
    """The files under train/ and test/ if there are any, since LEAF keeps earlier stages too."""
    for home in folder, folder / "data":
        split = [path for name in SPLIT_NAMES for path in home.glob(f"{name}/[!.]*.json")]
        if paths := split or [*home.glob("all_data/[!.]*.json")] or [*home.glob("[!.]*.json")]:
            return sorted(paths, key=lambda path: (_split_of(path), natural_order(path.name)))
    return []


def source(dataset: Path, paths: Sequence[Path]) -> Source:
    # LEAF's own layout is femnist/data/train.
    name = dataset.parent.name if dataset.name == "data" else dataset.stem
    names = CHARACTERS if name.lower().startswith("femnist") else None

    def read() -> Contents:
        raw = (each for path in paths for each in _raw_batches(path))
        return Contents(layouts.in_pixels(raw), names)

    return Source(name, version_of(paths), read)


def _split_of(path: Path) -> Split:
    return SPLIT_NAMES.get(path.parent.name, Split.UNASSIGNED)


def _raw_batches(path: Path) -> Iterator[tuple[Batch, float]]:
    with reading(path):
        limits.IN_MEMORY_BYTES.check(path.stat().st_size, path)
        try:
            # Each user's lists become arrays at once; as Python floats they take 8 times the room.
            users = json.loads(path.read_bytes(), object_hook=_with_arrays)["user_data"]
            held = [(user, data["x"], data["y"]) for user, data in users.items() if len(data["y"])]
        except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"{path} is not in LEAF's format: user_data, with x and y.") from error
    brightest = layouts.brightest_of((x for _, x, _ in held if x.size), str(path))
    for user, x, y in held:
        name = f"{user!r} in {path}"
        if x.ndim == 2 and (side := math.isqrt(x.shape[1])) ** 2 == x.shape[1]:
            x = x.reshape(len(x), side, side)
        layouts.check_images(x.shape, x.dtype, name)
        if len(x) != len(y):
            raise InputError(f"{name} has {len(x)} images and {len(y)} labels.")
        yield Batch(x, layouts.as_labels(y, name), _split_of(path), user), brightest


def _with_arrays(members: dict[str, object]) -> dict[str, object]:
    if members.keys() >= {"x", "y"}:
        try:
            return {"x": np.array(members["x"], np.float32), "y": np.array(members["y"])}
        except ValueError as error:
            raise InputError("LEAF's x must hold the pixels of equally large images.") from error
    return members

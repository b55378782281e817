"""Reads and writes a partition as JSON: for each client, the positions of its images.

Positions count, from 0, the images that the data itself does not hold out, in the data's order.
For a dataset with a training split they are thus that split's indices, as in Flower Datasets.
A file that we write also has an id for each position, which finds the image after the data grows.
"""

import collections
import dataclasses
import hashlib
import itertools
import json
import re
import reprlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lct_tf import files
from lct_tf.data import limits
from lct_tf.data.dataset import PARQUET_ROW, Dataset
from lct_tf.data.names import natural_order, plain
from lct_tf.data.partitions import Partition
from lct_tf.data.pictures.cells import split_of, split_of_file
from lct_tf.data.source import SPLIT_NAMES, Split
from lct_tf.errors import InputError
from lct_tf.files import reading

_HELD_OUT = {"validation": Split.VALIDATION, "test": Split.TEST}
_SPLIT_KEY = re.compile(
    f"({'|'.join(SPLIT_NAMES)}|holdout|heldout)(?:set|split|data|images|ids|idxs?|indices|index)*"
)


class _Stored(NamedTuple):
    clients: dict[str, list[int]]
    held_out: dict[Split, list[int]]
    ids: list[str] | None
    is_ours: bool  # Whether it has the keys that lct-tf writes.

    @property
    def positions(self) -> list[int]:
        return list(itertools.chain(*self.clients.values(), *self.held_out.values()))


def write_partition(path: Path, dataset: Dataset, partition: Partition) -> None:
    """Writes a partition as JSON. `dataset` must have the splits that its source gave it."""
    is_counted = dataset.splits <= Split.TRAIN
    if not is_counted[partition.train].all():
        raise InputError("A partition under --resplit cannot be written: it has held-out images.")
    positions = is_counted.cumsum() - 1
    shares = np.split(positions[partition.train], partition.client_starts[1:-1])
    names = partition.client_names.tolist()
    clients = {name: share.tolist() for name, share in zip(names, shares, strict=True)}
    drawn = {name: getattr(partition, name) for name in _HELD_OUT}
    drawn = {name: positions[rows[is_counted[rows]]].tolist() for name, rows in drawn.items()}
    ids = _ids(dataset, np.flatnonzero(is_counted))
    files.write_json(path, {"clients": clients} | drawn | {"image_ids": ids}, indent=None)


def with_partition(dataset: Dataset, path: Path) -> Dataset:
    """Gives the dataset the file's clients. An image that the file does not list is held out."""
    stored, counted = _read(path), np.flatnonzero(dataset.splits <= Split.TRAIN)
    clients, rows = stored.clients, _rows(stored, dataset, counted, path)

    def rows_at(positions: list[int]) -> np.ndarray:
        return (found := rows[positions])[found >= 0]

    # A held-out image stays with the client that the data names for it, if the file has that one.
    numbers = {name: number for number, name in enumerate(clients)}
    renumbered = np.array([numbers.get(name, -1) for name in dataset.client_names] + [-1], np.int32)
    splits, owners = dataset.splits.copy(), renumbered[dataset.clients]
    has_test = Split.TEST in splits or stored.held_out[Split.TEST]
    splits[counted] = rest = Split.VALIDATION if has_test else Split.TEST
    for split, positions in stored.held_out.items():
        splits[rows_at(positions)] = split
    for number, held in enumerate(map(rows_at, clients.values())):
        splits[held], owners[held] = Split.TRAIN, number
    notes, warnings = list(dataset.notes), list(dataset.warnings)
    if unlisted := len(counted) - len(rows_at(stored.positions)):
        notes.append(f"The partition leaves {unlisted:,} images to the {rest.name.lower()} split.")
    if Split.TEST not in splits:
        warnings.append(f"{path.name} leaves no image for testing, so the clients give some up.")
    names = json.dumps([dataset.fingerprint, list(clients)]).encode()
    return dataclasses.replace(
        dataset,
        splits=splits,
        clients=owners,
        client_names=list(clients),
        notes=notes,
        warnings=warnings,
        fingerprint=hashlib.sha256(names + splits.tobytes() + owners.tobytes()).hexdigest(),
    )


def _rows(stored: _Stored, dataset: Dataset, counted: np.ndarray, path: Path) -> np.ndarray:
    """Gives the dataset's row for each of the file's positions, or -1 for a skipped image."""
    listed, is_folder = stored.positions, dataset.has_files
    if stored.ids is not None:
        row_of = dict(zip(_ids(dataset, counted), counted.tolist(), strict=True))
        rows = np.array([row_of.get(each, -1) for each in stored.ids], int)
    else:
        rows = counted if stored.is_ours else _with_skipped_rows(dataset, counted)
    if wrong := [each for each in listed if not 0 <= each < len(rows)]:
        raise InputError(
            f"{path} lists image {wrong[0]}, but {dataset.name} has {len(rows):,} to deal."
        )
    if len(twice := np.flatnonzero(np.bincount(listed) > 1)):
        raise InputError(f"{path} lists image {twice[0]} twice.")
    if stored.ids is not None:
        if lost := np.sum(rows[listed] < 0):
            raise InputError(
                f"{path} was saved from other data: {lost:,} of its {len(listed):,} images are not "
                f"in {dataset.name}, or were renamed or moved. Put them back, or save it anew."
            )
    elif len(listed) < len(rows):
        if max(listed) == len(listed) - 1 and (stored.is_ours or is_folder):
            raise InputError(
                f"{path} deals all of {len(listed):,} images, but {dataset.name} now has "
                f"{len(rows):,}, so its positions may have shifted. With the images that it was "
                "made for, lct data --partition_file=OLD --save_partition=NEW saves one that lasts."
            )
        if is_folder and dataset.skipped and not stored.is_ours:
            raise InputError(
                f"{path} does not say whether its positions count skipped files, such as "
                f"{dataset.skipped[0][0]!r}. Mend or remove those."
            )
    return rows


def _ids(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Hashes each image's path or, where it has no file of its own, its position and class.

    Pixels would not do, since they change with --image_size.
    """
    keys: Sequence[object] = dataset.file_names(rows.tolist())
    if not dataset.has_files or len(set(keys)) < len(keys):
        keys = [(n, dataset.class_names[label]) for n, label in enumerate(dataset.labels[rows])]
    else:  # macOS and Linux may spell the same accent in two ways.
        keys = [unicodedata.normalize("NFC", str(key)) for key in keys]
    return [hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16] for key in keys]


def _with_skipped_rows(dataset: Dataset, counted: np.ndarray) -> np.ndarray:
    """Returns the rows as other programs count them, with -1 for each that we skipped."""
    row_of = dict(zip(dataset.file_names(counted.tolist()), counted.tolist(), strict=True))
    skipped = [
        name
        for name, _ in dataset.skipped
        if (row := PARQUET_ROW.fullmatch(name)) and split_of_file(row[1]) in ("", "train")
    ]
    names = sorted([*row_of, *skipped], key=natural_order) if skipped else row_of
    return np.array([row_of.get(name, -1) for name in names], int)


def _read(path: Path) -> _Stored:
    whole = _parsed(path)
    if not isinstance(whole, dict):
        whole = {"clients": whole}
    is_ours = whole.keys() >= {"clients", *_HELD_OUT}
    ids = whole.pop("image_ids", None)
    held_out: dict[Split, list[int]] = {split: [] for split in _HELD_OUT.values()}
    for key in list(whole):
        if (split := _split_keyed(key)) in held_out:
            held_out[split] += _positions(whole.pop(key), f"{key!r}", path)
    has_held_out = is_ours or any(held_out.values())

    groups = (k for k in whole if plain(k) == "clients" or _split_keyed(k) == Split.TRAIN)
    group = next((k for k in groups if plain(k) == "clients" or not _are_positions(whole[k])), None)
    clients = whole.pop(group) if group else whole
    if group and (unused := [key for key in whole if whole[key] and _are_positions(whole[key])]):
        raise InputError(f"{path} has the list {unused[0]!r}, which is no split. Is it a client's?")
    if isinstance(clients, list):
        clients = {str(number): each for number, each in enumerate(clients)}
    if not isinstance(clients, dict):
        clients = {"": clients}
    for name, positions in clients.items():
        _positions(positions, "each client", path)
        if group:
            is_unclear = bool(_split_keyed(name)) and not has_held_out
        else:
            is_unclear = split_of(name) not in ("", "train")
        if is_unclear:
            raise InputError(
                f"In {path}, is {name!r} a client or held out? Write the file as "
                '{"clients": {...}, "validation": [...], "test": [...]}.'
            )
    if not any(clients.values()):
        raise InputError(f"{path} gives no client an image.")
    if ids is not None and not (
        isinstance(ids, list) and all(type(n) is str for n in ids) and len(set(ids)) == len(ids)
    ):
        raise InputError(f"The image_ids of {path} are damaged.")
    ordered = {name: clients[name] for name in sorted(clients, key=natural_order)}
    return _Stored(ordered, held_out, ids, is_ours)


def _parsed(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in collections.Counter(name for name, _ in pairs).most_common(1):
            if count > 1:
                raise InputError(f"{path} has the name {name!r} twice. Join or rename its lists.")
        return dict(pairs)

    with reading(path):
        if path.stat().st_size > 32 * limits.EXAMPLES.most:
            raise InputError(f"{path} is too large to be a partition.")
        try:
            return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
        except RecursionError:
            return None


def _split_keyed(key: str) -> Split | None:
    """Returns the split for a key such as `val` or `test_idx`, but not for `Test Hospital`."""
    found = _SPLIT_KEY.fullmatch(plain(key))
    return SPLIT_NAMES[split_of(found[1])] if found else None


def _are_positions(value: Any) -> bool:
    return isinstance(value, list) and all(type(each) is int for each in value)


def _positions(value: Any, owner: str, path: Path) -> list[int]:
    if not _are_positions(value):
        wrong = next(n for n in value if type(n) is not int) if isinstance(value, list) else value
        raise InputError(
            f'{path} must give {owner} a list of whole numbers, as in {{"a": [0, 5]}}, '
            f"but has {reprlib.repr(wrong)}."
        )
    return list(value)

"""An npz file, or a folder of them: one for each split or client, or parts in order."""

import contextlib
import dataclasses
import functools
import itertools
import re
import tokenize
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from lct_tf.data.arrays import Part, StoredArray, raw_batches
from lct_tf.data.layouts import as_text, in_pixels
from lct_tf.data.names import folded, listed
from lct_tf.data.pictures.cells import BY_FILE, CLIENT, NONE, split_of_file, without_split
from lct_tf.data.source import SPLIT_NAMES, Contents, Source, Split, version_of
from lct_tf.errors import InputError, Question, Reading
from lct_tf.files import reading

_ROLES = {
    "images": ("images", "image", "x"),
    "labels": ("labels", "label", "y"),
    "client_ids": ("client_ids", "client_id", "clients"),
    "patient_ids": ("patient_ids", "patient_id", "patients"),
}
_SHARD = re.compile("(?<![a-z])(part|shard|batch|chunk|block|fold|file)(?![a-z]{2})")


def source(
    name: str, paths: Sequence[Path], folder: Path | None = None, client_column: str | None = None
) -> Source:
    """The paths below a `folder` may name splits and clients."""
    names = [str(path.relative_to(folder).with_suffix("")) if folder else "" for path in paths]
    return Source(name, version_of(paths), lambda: read(paths, names, client_column))


def read(
    paths: Sequence[Path], names: Sequence[str] = (), client_column: str | None = NONE
) -> Contents:
    parts: list[Part] = []
    class_names = None
    unused: set[str] = set()
    for path, name in itertools.zip_longest(paths, names, fillvalue=""):
        with reading(path):
            archive = _Archive(Path(path))
        split = SPLIT_NAMES.get(split_of_file(f"{name}.npz"), Split.UNASSIGNED)
        client = without_split(str(name))
        parts += (dataclasses.replace(each, client=client) for each in archive.parts(split))
        if stored := archive.array("class_names"):
            own = as_text(stored.whole()).tolist()
            if class_names not in (None, own):
                raise InputError(f"{path} has other class_names than the parts before it.")
            class_names = own
        unused |= archive.unused
    notes = [f"These arrays are not used: {', '.join(sorted(unused))}."] * bool(unused)
    if not (client_column == BY_FILE or (client_column != NONE and _are_clients(parts))):
        parts = [dataclasses.replace(part, client="") for part in parts]
    batches = in_pixels(raw_batches(sorted(parts, key=lambda part: part.split)))
    sources = {"client": "the files' names"} if any(part.client for part in parts) else {}
    sources |= {"split": "the files' names"} if any(map(split_of_file, names)) else {}
    return Contents(batches, class_names, notes=notes, sources=sources)


def _are_clients(parts: list[Part]) -> bool:
    """Tells `north` and `client_2` from shards and from a file for each class, or asks."""
    places = {(folded(part.client), part.split) for part in parts if part.client}
    names = sorted({name for name, _ in places})
    if len(names) < 2 or any(part.clients for part in parts):
        return False
    if all(map(CLIENT.search, names)):
        return True
    words = [set(re.split(r"[\W_]+", name)) for name in names]
    has_variants = set.intersection(*words) in words  # As `digits` and `digits_extra` are.
    is_one_a_split = len({split for _, split in places}) == len(places)
    if has_variants or is_one_a_split or all(map(_SHARD.search, names)):
        return False
    if len({re.sub(r"[\W\d_]", "", name) for name in names}) == 1:
        if len(names) == len(places):  # Numbered parts, unless the numbers recur in each split.
            return False
    else:
        labels = [np.unique(part.labels.whole(), axis=0) for part in parts]
        if max(map(len, labels)) > 1:
            return True
        if len(np.unique(np.concatenate(labels), axis=0)) == len(names):
            return False
    readings = {BY_FILE: "they are clients", NONE: "they are parts or classes of one dataset"}
    raise Question(
        f"Are the npz files {listed(names, 3)} those of clients?",
        (Reading({"client_column": value}, said) for value, said in readings.items()),
    )


class _Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            self._keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        self.unused = set(self._keys)

    def parts(self, usual: Split) -> list[Part]:
        """Names such as train_images, X_train and labels_valid all count."""
        found: dict[Split, dict[str, StoredArray | None]] = {}
        for key in self._keys:
            words = key.lower().split("_")
            split = next((SPLIT_NAMES[w] for w in words if w in SPLIT_NAMES), Split.UNASSIGNED)
            rest = "_".join(word for word in words if word not in SPLIT_NAMES)
            for role, names in _ROLES.items():
                if rest in names and role not in found.setdefault(split, {}):
                    found[split][role] = self.array(key)
        parts = []
        for split, arrays in found.items():
            images, labels, clients, patients = map(arrays.get, _ROLES)
            if not images or not labels:
                prefix = "" if split == Split.UNASSIGNED else f"{split.name.lower()}_"
                raise InputError(f"{self._path} needs both {prefix}images and {prefix}labels.")
            parts.append(Part(images, labels, usual if split < 0 else split, clients, patients))
        if not parts:
            raise InputError(
                f"{self._path} holds {', '.join(self._keys) or 'no arrays'}, but needs images and "
                "labels, or train_images and train_labels."
            )
        return parts

    def array(self, key: str) -> StoredArray | None:
        if key not in self._keys:
            return None
        self.unused.discard(key)
        name = f"{key} in {self._path}"
        with reading(name), self._open(key) as file:
            shape, column_major, dtype = _header(file)
            offset = file.tell()
        if dtype.hasobject:
            raise InputError(
                f"{name} holds pickled Python objects, which are unsafe to load. "
                "Save it as numbers or text, for example with .astype(str)."
            )
        open_member = functools.partial(self._open, key)
        return StoredArray(name, shape, dtype, open_member, offset, column_major)

    @contextlib.contextmanager
    def _open(self, key: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(self._path) as archive:
            try:
                member = archive.open(f"{key}.npy")
            except RuntimeError as error:  # Encrypted, or packed by an unknown method.
                raise ValueError(error) from error
            with member:
                yield member


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    try:
        return read(file)
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("its header cannot be parsed") from error

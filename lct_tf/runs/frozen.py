"""Frozen weights are stored and sent once. Afterwards a digest stands in for them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lct_tf import files, trees
from lct_tf.trees import Arrays

_DIGEST = "/frozen#"


def split_off(arrays: Arrays) -> tuple[Arrays, dict[str, Arrays]]:
    """Replaces each frozen branch by its digest. Also returns those branches, by digest."""
    rest = {path: each for path, each in arrays.items() if "/frozen/" not in path}
    branches = {}
    for stem in {path.partition("/frozen/")[0] for path in arrays.keys() - rest.keys()}:
        branch, digest = trees.branch(arrays, f"{stem}/frozen"), hashlib.sha256()
        for name in sorted(branch):
            digest.update(f"{name} {branch[name].shape}".encode() + branch[name].tobytes())
        rest[stem + _DIGEST] = np.frombuffer(digest.digest()[:16], np.uint8)
        branches[digest.hexdigest()[:32]] = branch
    return rest, branches


def store(folder: Path, branches: Mapping[str, Arrays]) -> None:
    for digest, branch in branches.items():
        if not (path := _file(folder, bytes.fromhex(digest))).exists():
            files.write_arrays(path, branch, files.SHARED)


def restore(folder: Path, arrays: Arrays) -> Arrays:
    """Undoes `split_off`, with the branches that are stored in the folder."""
    whole = dict(arrays)
    for path in [path for path in arrays if path.endswith(_DIGEST)]:
        branch = files.read_arrays(_file(folder, whole.pop(path).tobytes()))
        whole |= trees.flatten({path.removesuffix("#"): branch})
    return whole


def sent(arrays: Arrays, had: set[str]) -> Arrays:
    """Leaves out the branches whose digests are in `had`, and adds the others' digests to it."""
    rest, branches = split_off(arrays)
    new = {digest: branches[digest] for digest in branches.keys() - had}
    had.update(new)
    return rest | trees.flatten({"#": new})


def received(folder: Path, arrays: Arrays) -> Arrays:
    """Undoes `sent`, and stores the branches that came along."""
    for digest in {path.split("/")[1] for path in arrays if path.startswith("#/")}:
        file = _file(files.private_folder(folder), bytes.fromhex(digest))
        files.write_arrays(file, trees.branch(arrays, f"#/{digest}"))
    return restore(folder, {path: each for path, each in arrays.items() if path[:2] != "#/"})


def _file(folder: Path, digest: bytes) -> Path:
    return folder / f"frozen-{digest.hex()}.npz"

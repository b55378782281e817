"""Checkpoints: plain npz files of named arrays, which both stacks read."""

import dataclasses
import logging
import zipfile
from pathlib import Path

import numpy as np

from lct_tf import files, trees
from lct_tf.data.source import reading
from lct_tf.errors import InputError
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
_KEPT = 2
_BEST = "best.npz"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    round: int  # How many rounds it has behind it.
    state: Arrays
    client_states: dict[int, Arrays]  # Only of clients that have trained and keep something.


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(f"round-{checkpoint.round:07d}.npz", checkpoint)
        current = f"round-{checkpoint.round:07d}"
        for path in [path for path in self._paths() if path.stem <= current][:-_KEPT]:
            path.unlink()

    def save_best(self, checkpoint: Checkpoint) -> None:
        self._write(_BEST, dataclasses.replace(checkpoint, client_states={}))

    def best(self) -> Checkpoint | None:
        path = self._folder / _BEST
        with reading(path):
            return _load(path) if path.exists() else None

    def latest(self) -> Checkpoint | None:
        """The newest that is whole."""
        paths = self._paths()
        for path in reversed(paths):
            try:
                return _load(path)
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                _log.warning("%s is damaged; trying the checkpoint before it.", path)
        if paths:
            raise InputError(f"Every checkpoint in {self._folder} is damaged.")
        return None

    def latest_round(self) -> int:
        """By the files' names, without reading any."""
        return max((int(path.stem.removeprefix("round-")) for path in self._paths()), default=0)

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob("round-" + "[0-9]" * 7 + ".npz"))

    def _write(self, name: str, checkpoint: Checkpoint) -> None:
        clients = {str(client): state for client, state in checkpoint.client_states.items()}
        tree = {"round": checkpoint.round, "server": checkpoint.state, "clients": clients}
        with files.writing(self._folder):
            self._folder.mkdir(exist_ok=True)
        files.write_arrays(self._folder / name, trees.flatten(tree))


def _load(path: Path) -> Checkpoint:
    with path.open("rb") as file, np.load(file) as stored:
        arrays = dict(stored)
    client_states: dict[int, Arrays] = {}
    for key, array in trees.branch(arrays, "clients").items():
        client, name = key.split("/", 1)
        client_states.setdefault(int(client), {})[name] = array
    return Checkpoint(int(arrays["round"]), trees.branch(arrays, "server"), client_states)

"""Stores checkpoints as plain npz files of named arrays, which both stacks read."""

import contextlib
import dataclasses
import logging
from pathlib import Path

import numpy as np

from lct_tf import files, trees
from lct_tf.errors import InputError
from lct_tf.runs import frozen
from lct_tf.trees import Arrays

NAME_PATTERN = r"(round-\d{7}|best|frozen-\w+)\.npz"

_log = logging.getLogger(__name__)
_KEPT = 2


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    round: int  # How many rounds are finished.
    state: Arrays
    client_rounds: dict[int, int]  # For each client that keeps state, its last round that counted.


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.best_path = folder / "best.npz"

    def save(self, checkpoint: Checkpoint) -> None:
        self.write(self.path_of(checkpoint.round), checkpoint)
        for number in [each for each in self.rounds() if each <= checkpoint.round][:-_KEPT]:
            self.path_of(number).unlink()

    def rewind(self, last_round: int) -> None:
        """Deletes the checkpoints after `last_round`, from which the run resumes."""
        for number in self.rounds():
            if number > last_round:
                self.path_of(number).unlink()

    def save_best(self, checkpoint: Checkpoint) -> None:
        self.write(self.best_path, dataclasses.replace(checkpoint, client_rounds={}))

    def best(self) -> Checkpoint | None:
        """Returns the best round's checkpoint, or None if it is missing or damaged."""
        return _load(self.best_path)

    def of_round(self, number: int) -> Checkpoint | None:
        """Returns a round's checkpoint, or None if it is missing or damaged."""
        checkpoint = _load(self.path_of(number))
        return checkpoint if checkpoint and checkpoint.round == number else None

    def latest(self) -> Checkpoint | None:
        """Returns the newest intact checkpoint. Use it only to resume, as it may be behind."""
        rounds = self.rounds()
        for number in reversed(rounds):
            if checkpoint := self.of_round(number):
                return checkpoint
            _log.warning("%s is damaged; trying the checkpoint before it.", self.path_of(number))
        if rounds:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged, or their frozen-*.npz."
            )
        return None

    def rounds(self) -> list[int]:
        """Lists the rounds that have a checkpoint file, without reading any."""
        paths = self._folder.glob("round-" + "[0-9]" * 7 + ".npz")
        return sorted(int(path.stem.removeprefix("round-")) for path in paths)

    def latest_round(self) -> int:
        return max(self.rounds(), default=0)

    def path_of(self, number: int) -> Path:
        return self._folder / f"round-{number:07d}.npz"

    def write(self, path: Path, checkpoint: Checkpoint) -> None:
        arrays, branches = frozen.split_off(trees.flatten({"server": checkpoint.state}))
        pairs = np.array(list(checkpoint.client_rounds.items()), np.int32)
        with files.writing(self._folder):
            self._folder.mkdir(exist_ok=True)
        frozen.store(self._folder, branches)
        arrays |= {"round": np.array(checkpoint.round), "client_rounds": pairs}
        files.write_arrays(path, arrays, files.SHARED)


def _load(path: Path) -> Checkpoint | None:
    with contextlib.suppress(OSError, ValueError, KeyError):
        arrays = frozen.restore(path.parent, files.read_arrays(path))
        client_rounds = dict(arrays.get("client_rounds", np.zeros(0)).tolist())
        return Checkpoint(int(arrays["round"]), trees.branch(arrays, "server"), client_rounds)
    return None

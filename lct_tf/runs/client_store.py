"""Stores what a client keeps between tasks, such as SCAFFOLD's control or a teacher's logits.

Each round's state is a file of its own, so a round writes only what its own clients changed. A
checkpoint names the last round that counted for each client, and the client goes on from that.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lct_tf import files, trees
from lct_tf.errors import InputError
from lct_tf.trees import Arrays

TEACHER, PERSONAL = "teacher", "personal"


class ClientStore(NamedTuple):
    folder: Path

    def recall(self, inputs: Mapping[str, Any]) -> Arrays:
        kept: Arrays = {}
        is_repeated = inputs.get("once") and self._file(inputs["keep_as"]).exists()
        names = [inputs["keep_as"]] if is_repeated else inputs.get("recall", ())
        for path in map(self._file, names):
            try:
                kept |= files.read_arrays(path)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{path}, which a client kept earlier in the run, is damaged or missing. "
                    "Put it back, or give the --out that has it."
                ) from error
        return kept

    def holds(self, name: str) -> bool:
        return self._file(name).exists()

    def keep(self, inputs: Mapping[str, Any], answer: Arrays) -> Arrays:
        """Stores the part of an answer that stays with the client, and returns the rest."""
        if kept := trees.branch(answer, "kept"):
            self.write(name := inputs["keep_as"], kept)
            if isinstance(name, int):
                counted = next((n for n in inputs["recall"] if isinstance(n, int)), 0)
                stored = sorted(int(path.stem) for path in self.folder.glob("[0-9]*.npz"))
                # The older of the two checkpoints may still name the state before that one.
                needed = [n for n in stored if n <= counted][-1 - (counted == name - 1) :]
                for stale in set(stored) - {name, *needed}:
                    self._file(stale).unlink()
        return {path: each for path, each in answer.items() if not path.startswith("kept/")}

    def write(self, name: int | str, arrays: Arrays) -> None:
        files.private_folder(self.folder)
        files.remove_partials(self.folder, r"\w+\.npz")
        files.write_arrays(self._file(name), arrays)

    def _file(self, name: int | str) -> Path:
        if not str(name).isalnum():
            raise InputError("The coordinator gave a name that is no name for a file.")
        # A site has records of its own in this folder, which no name may reach.
        return self.folder / (f"{name}.npz" if isinstance(name, int) else f"kept_{name}.npz")

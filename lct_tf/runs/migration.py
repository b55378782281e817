"""Going on from a run of format 1, whose checkpoints held every client's state."""

from collections.abc import Collection

from lct_tf import files, trees
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.client_store import TEACHER
from lct_tf.runs.folder import RunFolder
from lct_tf.trees import Arrays


def refiled(arrays: Arrays, frozen_names: Collection[str]) -> Arrays:
    """Files frozen weights under their own kind, where format 1 had them among the statistics."""
    kinds = {path: path.rpartition("statistics/") for path in arrays}
    return {
        f"{stem}frozen/{name}" if kind and name in frozen_names else path: arrays[path]
        for path, (stem, kind, name) in kinds.items()
    }


def migrated(
    folder: RunFolder, checkpoint: Checkpoint, frozen_names: Collection[str]
) -> Checkpoint:
    """Moves the states to the clients' stores, and refiles all weights."""
    stored = trees.branch(
        files.read_arrays(folder.checkpoints.path_of(checkpoint.round)), "clients"
    )
    states: dict[int, Arrays] = {}
    for path, array in stored.items():
        client, _, name = path.partition("/")
        states.setdefault(int(client), {})[name] = array
    rounds = dict(checkpoint.client_rounds)
    for number, state in states.items():
        rounds[number] = int(state.pop("counted_round", checkpoint.round))
        if state:  # A real site has had its state itself all along.
            folder.client_store(number).write(checkpoint.round, refiled(state, frozen_names))
    return Checkpoint(checkpoint.round, refiled(checkpoint.state, frozen_names), rounds)


def taught_clients(folder: RunFolder) -> list[int]:
    """Hands each client its part of the teacher's answers, which were in one file."""
    if not (stored := folder.arrays(folder.teacher_file)):
        return []
    starts = folder.partition().client_starts
    for client in range(len(starts) - 1):
        logits = stored["logits"][starts[client] : starts[client + 1]]
        folder.client_store(client).write(TEACHER, {"teacher_logits": logits})
    return list(range(len(starts) - 1))

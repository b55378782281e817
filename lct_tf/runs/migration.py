"""Brings the folders of earlier releases up to date.

Format 1 kept every client's state in its checkpoints. Formats 1 and 2 named files and patients
outside `local/`, and let everyone read them.
"""

import contextlib
import dataclasses
import html
import json
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from lct_tf import files, trees
from lct_tf.data.aliases import renamed
from lct_tf.errors import InputError
from lct_tf.runs import local
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.client_store import TEACHER
from lct_tf.runs.config import FORMAT_VERSION
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import MetricsLog
from lct_tf.trees import Arrays

_PRIVATE = (
    *("local", "clients", "state", "splits.npz", "teacher_logits.npz", "vae_samples.npz"),
    *("sent.log", "site_model.npz", "pending.npz", "vae"),
)


def upgrade(folder: RunFolder) -> None:
    """Moves names into `local/`, in the locked folder of a run or a site.

    Each step can be repeated, and the format's number changes last, so a kill loses nothing.
    """
    if folder.holds_run():
        _upgrade_run(folder)
    elif (folder.path / "sent.log").exists():
        _upgrade_site(folder)


def upgrade_if_idle(folder: RunFolder) -> None:
    """Does as `upgrade`, unless a run is still going in the folder."""
    if folder.holds_run() or folder.site_model_file.exists():
        with contextlib.suppress(InputError), folder.locked():
            upgrade(folder)


def rename_clients(folder: RunFolder, aliases: dict[str, str]) -> None:
    """Replaces the patient ids that were clients' names. The export then rewrites all scores."""
    if not aliases.keys() & set(folder.partition().client_names.tolist()):
        return
    for path in folder.personal_table, folder.personal_scores_table, folder.personal_folder:
        _move_to_local(folder, path)
    if records := (log := MetricsLog(folder.personal_file)).read():
        log.write(
            each | {"client": aliases.get(each["client"], each["client"])} for each in records
        )
    for each in *_helpers(folder), folder:
        names = np.array(renamed((partition := each.partition()).client_names, aliases))
        each.save_partition(dataclasses.replace(partition, client_names=names))


def _upgrade_run(folder: RunFolder) -> None:
    config = folder.config()
    _close(folder)
    if json.loads(folder.config_file.read_bytes())["format_version"] == FORMAT_VERSION:
        return
    _move_to_local(folder, folder.path / "splits.npz")
    if folder.report_file.exists():
        page = re.sub(
            r'(?<=<p class="warning">).*(?=</p>)',
            lambda found: html.escape(local.without_examples(html.unescape(found[0]))),
            folder.report_file.read_text("utf-8", "replace"),
        )
        page = re.sub(r"<tr><td>patient_pattern</td>.*", "", page)
        files.write_bytes(folder.report_file, page.encode(), files.SHARED)
    for helper in _helpers(folder):
        (helper.path / "splits.npz").unlink(missing_ok=True)  # It was a copy of the run's.
        _close(helper)
        helper.save_config(helper.config())
    folder.save_config(config)


def _close(folder: RunFolder) -> None:
    for name in _PRIVATE:
        files.make_private(folder.path / name)
    _move_to_local(folder, folder.path / "skipped.csv")


def _upgrade_site(folder: RunFolder) -> None:
    _close(folder)
    with contextlib.suppress(OSError, ValueError, KeyError):
        result = json.loads(folder.result_file.read_bytes())
        result["warnings"] = local.store_warnings(folder.local_folder, result["warnings"])
        files.write_json(folder.result_file, result, mode=files.SHARED)
    if stored := folder.arrays(folder.site_model_file):
        data = json.loads(stored["data"].tobytes())
        if (shareable := local.withheld(data)) != data:
            run = json.loads(stored["config"].tobytes())["data_fingerprint"]
            local.store_settings(
                folder.local_folder, data, run + json.loads(stored["site"].tobytes())
            )
            stored["data"] = np.frombuffer(json.dumps(shareable).encode(), np.uint8)
            files.write_arrays(folder.site_model_file, stored)


def _helpers(folder: RunFolder) -> list[RunFolder]:
    paths = folder.teacher_folder, *folder.held_out_folder.glob("*")
    return [helper for helper in map(RunFolder, paths) if helper.holds_run()]


def _move_to_local(folder: RunFolder, path: Path) -> None:
    if path.exists():
        files.make_private(path)
        with files.writing(path):
            path.replace(files.private_folder(folder.local_folder) / path.name)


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

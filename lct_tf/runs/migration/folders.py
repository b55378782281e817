"""Brings the folders of earlier releases up to date.

Format 1 kept every client's state in its checkpoints, a teacher's answers in one file, and frozen
weights among BatchNorm's statistics. Formats 1 and 2 named files and patients outside `local/`,
and let everyone read them.
"""

import collections
import contextlib
import functools
import html
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files, quiet, trees
from lct_tf.data.aliases import renamed
from lct_tf.errors import InputError
from lct_tf.runs import local
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.client_store import TEACHER
from lct_tf.runs.config import FORMAT_VERSION
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import MetricsLog
from lct_tf.trees import Arrays

_ANSWERS = "teacher_logits.npz"
_PRIVATE = (
    *("local", "clients", "state", "splits.npz", _ANSWERS, "vae_samples.npz"),
    *("sent.log", "site_model.npz", "pending.npz", "vae"),
)


@contextlib.contextmanager
def upgraded(folder: RunFolder) -> Iterator[None]:
    """Locks the folder of a run or a site, and brings it up to date.

    Each step can be repeated, and the format's number changes last, so a kill loses nothing.
    """
    with folder.locked():
        if folder.holds_run():
            _upgrade_run(folder)
        elif (folder.path / "sent.log").exists():
            _upgrade_site(folder)
        yield


def upgrade_if_idle(folder: RunFolder) -> None:
    """Upgrades a folder, unless a run is still going in it."""
    if folder.holds_run() or folder.site_model_file.exists():
        with contextlib.suppress(InputError), upgraded(folder):
            pass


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
        each.save_partition(renamed(each.partition(), aliases))


def _upgrade_run(folder: RunFolder) -> None:
    config = folder.config()
    _restrict_access(folder)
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
        _restrict_access(helper)
        _upgrade_weights(helper)
        helper.save_config(helper.config())
    _upgrade_weights(folder)
    _distribute_teacher_logits(folder)
    folder.save_config(config)


def _restrict_access(folder: RunFolder) -> None:
    for name in _PRIVATE:
        files.make_private(folder.path / name)
    _move_to_local(folder, folder.path / "skipped.csv")


def _upgrade_site(folder: RunFolder) -> None:
    _restrict_access(folder)
    stored = folder.arrays(folder.site_model_file) or {}
    with contextlib.suppress(OSError, ValueError, KeyError):
        result = json.loads(folder.result_file.read_bytes())
        if "privacy" not in result:
            result["warnings"] = local.store_warnings(folder.local_folder, result["warnings"])
            config = json.loads(stored["config"].tobytes()) if stored else None
            result["privacy"] = None if config is None else _guarantee_of(config)
            files.write_json(folder.result_file, result, mode=files.SHARED)
    if stored:
        data = json.loads(stored["data"].tobytes())
        if (shareable := local.withheld(data)) != data:
            run = json.loads(stored["config"].tobytes())["data_fingerprint"]
            site = json.loads(stored["site"].tobytes())
            local.store_settings(folder.local_folder, data, run + site)
            stored["data"] = np.frombuffer(json.dumps(shareable).encode(), np.uint8)
            files.write_arrays(folder.site_model_file, stored)


def _guarantee_of(config: dict[str, Any]) -> dict[str, Any] | None:
    """Infers the guarantee that an older site was not told. It is known only without --start."""
    settings = config["settings"]
    if not settings.get("epsilon") or "start" in config["given"]:
        return None
    return {"epsilon": settings["epsilon"], "delta": settings["delta"], "unit": "image"}


def _helpers(folder: RunFolder) -> list[RunFolder]:
    paths = folder.teacher_folder, *folder.held_out_folder.glob("*")
    return [helper for helper in map(RunFolder, paths) if helper.holds_run()]


def _move_to_local(folder: RunFolder, path: Path) -> None:
    if path.exists():
        files.make_private(path)
        with files.writing(path):
            path.replace(files.private_folder(folder.local_folder) / path.name)


def _upgrade_weights(folder: RunFolder) -> None:
    """Moves the clients' states from the checkpoints to their stores, and refiles all weights."""
    checkpoints = folder.checkpoints
    frozen_names = functools.cache(lambda: _frozen_names(folder))
    if start := folder.arrays(folder.start_file):
        files.write_arrays(folder.start_file, _rekeyed(start, frozen_names))
    for path in sorted(folder.checkpoints_folder.glob("[br]*.npz")):
        with contextlib.suppress(OSError, ValueError):  # Whoever needs a damaged one will say so.
            if "client_rounds" in (stored := files.read_arrays(path)):
                continue
            number, rounds = int(stored["round"]), {}
            states: dict[int, Arrays] = collections.defaultdict(dict)
            for key, array in trees.branch(stored, "clients").items():
                client, _, name = key.partition("/")
                states[int(client)][name] = array
            for position, state in states.items():
                rounds[position] = int(state.pop("counted_round", number))
                if state:  # A real site has had its state itself all along.
                    folder.client_store(position).write(number, _rekeyed(state, frozen_names))
            server = _rekeyed(trees.branch(stored, "server"), frozen_names)
            checkpoints.write(path, Checkpoint(number, server, rounds))


def _rekeyed(arrays: Arrays, frozen_names: Callable[[], Collection[str]]) -> Arrays:
    """Moves frozen weights from "statistics/", where format 1 kept them, to "frozen/"."""
    trained = {path.partition("trainable/")[2].rpartition(".")[0] for path in arrays}
    refiled = {}
    for path, array in arrays.items():
        stem, kind, name = path.rpartition("statistics/")
        is_frozen = kind and name.rpartition(".")[0] not in trained and name in frozen_names()
        refiled[f"{stem}frozen/{name}" if is_frozen else path] = array
    return refiled


def _frozen_names(folder: RunFolder) -> Collection[str]:
    quiet.import_tensorflow()
    from lct_tf.models.network import Network

    return Network(folder.config().model_spec.build()).frozen


def _distribute_teacher_logits(folder: RunFolder) -> None:
    """Hands each client its part of the teacher's answers."""
    if folder.taught_file.exists() or not (stored := folder.arrays(folder.path / _ANSWERS)):
        return
    parts = np.split(stored["logits"], folder.partition().client_starts[1:-1])
    for client, logits in enumerate(parts):
        folder.client_store(client).write(TEACHER, {"teacher_logits": logits})
    files.write_arrays(folder.taught_file, {"clients": np.arange(len(parts))})

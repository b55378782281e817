"""Keeps the names of files and patients out of what a run shares, by storing them in `local/`."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.errors import InputError, RunError

FOLDER = "local"
WITHHELD = "(in local/)"  # Stands in config.json for a setting that is stored there.

NAMING_SETTINGS = (
    "dataset",
    "labels",
    "partition_file",
    "patient_pattern",
    "label_pattern",
    "unlabelled",
)
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# The forms in which a warning may name a file or a patient.
_EXAMPLE = re.compile(
    rf" \(.*, for example\)|, such as (?:{_QUOTED})|(?<=read images differently)\. .*(?=\.)",
    re.DOTALL,
)


def without_examples(warning: str) -> str:
    return _EXAMPLE.sub(f" (see {FOLDER}/warnings.txt)", warning)


def store_warnings(folder: Path, warnings: Sequence[str]) -> list[str]:
    """Returns the warnings without names of files or patients, and stores the full ones."""
    if (shareable := list(map(without_examples, warnings))) != list(warnings):
        text = "".join(f"{warning}\n" for warning in warnings).encode(errors="backslashreplace")
        files.write_bytes(files.private_folder(folder) / "warnings.txt", text)
    return shareable


def withheld(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings with a placeholder for each path of the data and pattern of ids."""
    hidden = {name: WITHHELD for name in NAMING_SETTINGS if settings.get(name)}
    if not os.path.isabs(settings.get("dataset", "")):  # It is the name of a published dataset.
        hidden.pop("dataset", None)
    return {**settings, **hidden}


def store_settings(folder: Path, settings: Mapping[str, Any], run: str) -> None:
    """Stores the settings that `withheld` leaves out. `run` tells this run from all others."""
    shareable = withheld(settings)
    if own := {name: each for name, each in settings.items() if each != shareable[name]}:
        files.private_folder(folder)
        for path in _settings_files(folder, run):
            files.write_json(path, own)


def restored(folder: Path, settings: Mapping[str, Any], run: str) -> dict[str, Any]:
    """Undoes `withheld`. In a folder that was shared without `local/`, the placeholders stay."""
    if missing := [name for name, each in settings.items() if each == WITHHELD]:
        for path in filter(os.path.exists, _settings_files(folder, run)):
            with files.reading_ours(path):
                own = json.loads(path.read_bytes())
                return {**settings, **{name: own.get(name, WITHHELD) for name in missing}}
    return dict(settings)


def check_restored(run: Path | str, settings: Mapping[str, Any]) -> None:
    """Refuses to read a run's data by settings that still hold a placeholder."""
    if missing := [f"--{name}" for name, each in settings.items() if each == WITHHELD]:
        # Only the commands that train take patterns.
        needs_command = any(flag.endswith("_pattern") for flag in missing)
        remedy = "its first command again" if needs_command else " and ".join(missing)
        raise InputError(
            f"{run} has no {FOLDER}/settings.json, which says where its data is. Give {remedy}."
        )


def _settings_files(folder: Path, run: str) -> Iterator[Path]:
    yield folder / "settings.json"
    # This copy serves an owner who has deleted local/ in order to share the folder.
    with contextlib.suppress(RunError):
        yield files.cache_folder("settings") / f"{hashlib.sha256(run.encode()).hexdigest()}.json"

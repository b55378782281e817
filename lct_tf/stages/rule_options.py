"""Decides what a run's rule should do, from the flags, its last export or its --start run."""

import contextlib
import json
from typing import Any

from lct_tf import files
from lct_tf.configuration.resolving import is_backbone
from lct_tf.errors import InputError
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ExportSettings
from lct_tf.stages.run import Run

FEWEST_VALIDATION_IMAGES = 10
USUAL_LIMITS = {"min_confidence": 0.7, "unfamiliar_share": 0.02}


def rule_options(folder: RunFolder, export: ExportSettings) -> dict[str, Any]:
    """Returns the options for `unsure`, and a `target` with one entry at most."""
    last = _last_options(folder)
    found: dict[str, Any] = {
        name: float(last.get(name, usual) if (given := getattr(export, name)) is None else given)
        for name, usual in USUAL_LIMITS.items()
    }
    target = {"sensitivity": export.min_sensitivity, "specificity": export.min_specificity}
    if set(target.values()) == {None}:
        target = last.get("target", {})
    return found | {"target": {kind: float(each) for kind, each in target.items() if each}}


def check_target(run: Run) -> None:
    """Refuses an impossible target for sensitivity or specificity, and stores the options."""
    config, options = run.config, rule_options(run.folder, run.export)
    for kind, recall in options["target"].items():
        flag, way_out = f"--min_{kind}", ""
        if getattr(run.export, f"min_{kind}") is None:
            flag, way_out = f"The earlier {flag}={recall:g}", f" {flag}=0 gives it up."
        if (classes := len(config.class_names)) != 2:
            raise InputError(f"{flag} is for two classes, and there are {classes}.{way_out}")
        if private := config.settings.aggregation.privacy_flag:
            raise InputError(f"{flag} cannot go with {private}: it would not be private.{way_out}")
        if (images := len(run.backend.partition.validation)) < FEWEST_VALIDATION_IMAGES:
            raise InputError(
                f"{flag} needs at least {FEWEST_VALIDATION_IMAGES} validation images, and this run "
                f"has {images}. Train a new one with a --validation_fraction.{way_out}"
            )
    if not run.folder.scores_file.exists():  # Another command may finish the run.
        files.write_json(run.folder.rule_options_file, options, mode=files.SHARED)


def untrained_classes(config: RunConfig, folder: RunFolder) -> list[str]:
    """Lists the classes that neither this run nor one that it learned from has an image of."""
    counts = folder.partition().class_counts.sum(axis=0)
    absent = [name for name, count in zip(config.class_names, counts, strict=True) if not count]
    for path in config.settings.start.start, config.settings.extra_data.teacher:
        if not (absent and path) or is_backbone(path):  # A backbone's last layer is trained here.
            continue
        if not (earlier := RunFolder(path)).holds_run():
            return (folder.rule() or {}).get("untrained_classes", [])
        theirs = earlier.config()
        learned = set(theirs.class_names) - set(untrained_classes(theirs, earlier))
        absent = [name for name in absent if name not in learned]
    return absent


def _last_options(folder: RunFolder) -> dict[str, Any]:
    with contextlib.suppress(InputError):  # Exporting again is what mends scores.json.
        if rule := folder.rule():
            point = rule["operating_point"]
            return rule | {"target": {point["target"]: point["at_least"]} if point else {}}
    if (path := folder.rule_options_file).exists():
        with files.reading_ours(path):
            return dict(json.loads(path.read_bytes()))
    start = folder.holds_run() and not folder.last_round() and folder.config().settings.start.start
    return _last_options(RunFolder(start)) if start else {}

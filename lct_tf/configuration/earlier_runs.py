"""Traces the earlier runs that a run's first weights and teacher have learned from.

The sites are told their names, so that each can keep its images in the splits that they had.
"""

import json
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.configuration.agreement import data_terms
from lct_tf.files import reading
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder

Lineage = dict[str, dict[str, Any]]  # By a run's name: its data terms, and its sites.


def of(folder: RunFolder, config: RunConfig) -> Lineage:
    if folder.holds_run() and (path := folder.lineage_file).exists():
        with reading(path):
            return dict(json.loads(path.read_bytes()))
    return traced(config, frozenset([folder.path.resolve()]))


def keep(folder: RunFolder, lineage: Lineage) -> None:
    """Stores the lineage in the run, since the earlier runs' folders may be moved or deleted."""
    if lineage:
        files.write_json(folder.lineage_file, lineage)


def terms(lineage: Lineage) -> dict[str, Any]:
    return {"earlier_runs": list(lineage)}


def took_part(lineage: Lineage, site: str) -> list[str]:
    return [name for name, run in lineage.items() if site in run["sites"]]


def traced(config: RunConfig, seen: frozenset[Path] = frozenset()) -> Lineage:
    """Follows --start and --teacher back for as long as their folders are there."""
    lineage: Lineage = {}
    for path in filter(None, (config.settings.start.start, config.settings.extra_data.teacher)):
        if not (folder := RunFolder(path)).partition_file.exists() or folder.path.resolve() in seen:
            continue  # A teacher may be a checkpoint, which has a config.json too.
        theirs, partition = folder.config(), folder.partition()
        if folder.lineage_file.exists():
            lineage |= of(folder, theirs)
        else:
            lineage |= traced(theirs, seen | {folder.path.resolve()})
        lineage[theirs.data_fingerprint] = {
            "terms": data_terms(theirs),
            "sites": partition.client_names.tolist() if theirs.at_sites else [],
        }
    return lineage

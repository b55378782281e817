"""Finds the images of a run that stored no table, and accepts only those with its fingerprint."""

import contextlib
import csv
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data import cache
from lct_tf.data.dataset import (
    ABOUT_FILE,
    COLUMNS_FILE,
    IMAGES_FILE,
    Dataset,
    ImageFile,
    digest_of,
    fingerprint_of,
)
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import load_part, load_rows, locate
from lct_tf.data.names import natural_order
from lct_tf.data.partition_file import with_partition
from lct_tf.data.source import Split
from lct_tf.data.sources import npz
from lct_tf.errors import InputError, Question
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.table import RunTable
from lct_tf.settings import DataSettings


def find_table(
    folder: RunFolder, data: DataSettings, fingerprint: str, history: SplitHistory | None
) -> RunTable | None:
    """Tries each reading of the data, without what the run skipped or has no digest of."""
    _upgrade_imported(Path(data.dataset))
    dealt, data = data.partition_file, dataclasses.replace(data, partition_file=None)
    for number, (settings, dataset) in enumerate(_readings(data)):
        for variant, each in enumerate(_variants(settings, dataset, _skipped(folder), history)):
            with contextlib.suppress(InputError):
                found = with_partition(each, files.user_path(dealt)) if dealt else each
                if found.fingerprint == fingerprint:
                    is_plain = settings == data and not (number or variant)
                    return RunTable.of(found, is_current=is_plain)
    return None


def _readings(data: DataSettings) -> Iterator[tuple[DataSettings, Dataset]]:
    """Yields the plain reading, the answers to any question, and the folders without sheets."""
    choices: list[dict[str, Any]] = [{}] if data.labels else [{}, {"labels": "none"}]
    for options in choices:
        settings = DataSettings.pick({**vars(data), **options})
        try:
            yield settings, load_part(locate(settings))
        except Question as question:
            choices += [] if options else [dict(each.options) for each in question.readings]
        except InputError:
            pass
    # A folder's npz files were once pooled in the order of their names, whatever those said.
    folder = Path(locate(dataclasses.replace(data, labels=None)).dataset)
    if paths := sorted(folder.glob("[!.]*.npz"), key=lambda path: natural_order(path.name)):
        with contextlib.suppress(InputError):
            pooled = cache.cached(npz.source(folder.name, paths), data, part="pooled")
            yield dataclasses.replace(data, client_column="none"), pooled


def _variants(
    settings: DataSettings, dataset: Dataset, skipped: set[str], history: SplitHistory | None
) -> Iterator[Dataset]:
    """Earlier releases read fewer files and fewer columns, and took patients for clients."""
    yield dataset
    selections = [np.flatnonzero([name not in skipped for name in dataset.image_file.names()])]
    selections += [np.flatnonzero(history.of_images(dataset) >= 0)] if history else []
    fewer = (rows for rows in selections if 0 < len(rows) < len(dataset.labels))
    for part in itertools.chain([dataset], (load_rows(settings, rows) for rows in fewer)):
        patients, nobody = (
            (part.patients, part.patient_names),
            (np.full_like(part.clients, -1), list[str]()),
        )
        for splits, (clients, client_names), (people, names) in itertools.product(
            (part.splits, np.full_like(part.splits, Split.UNASSIGNED)),
            ((part.clients, part.client_names), patients, nobody),
            (patients, nobody),
        ):
            columns = {"splits": splits, "clients": clients, "patients": people}
            found = fingerprint_of(part.image_file, part.class_names, vars(part) | columns)
            yield dataclasses.replace(
                part, **columns, client_names=client_names, patient_names=names, fingerprint=found
            )


def _skipped(folder: RunFolder) -> set[str]:
    """Reads `skipped.csv`, and takes off the quote that keeps a name from being a formula."""
    for table in filter(Path.exists, (folder.path / "skipped.csv", folder.skipped_table)):
        with files.reading(table), table.open(encoding="utf-8-sig", newline="") as file:
            return {re.sub(r"^'(?=\s*[=+@-])", "", row[0]) for row in csv.reader(file) if row}
    return set()


def _upgrade_imported(folder: Path) -> None:
    """Updates the cache's copy of a dataset that was given as an object, and has no other home."""
    with contextlib.suppress(OSError, ValueError):
        about = json.loads((folder / ABOUT_FILE).read_bytes())
        if "digests" not in (columns := files.read_arrays(folder / COLUMNS_FILE)):
            images = ImageFile(folder / IMAGES_FILE, tuple(about["shape"])).map()
            digests = np.array([digest_of(image) for image in images], np.uint64)
            files.write_arrays(folder / COLUMNS_FILE, columns | {"digests": digests})
        if about.pop("revisions", None) is not None:
            files.write_json(folder / ABOUT_FILE, about, indent=None)

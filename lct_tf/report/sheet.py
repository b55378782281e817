"""Writes a dataset's table of images as a sheet that `--labels` reads back exactly."""

import itertools
from pathlib import Path

import numpy as np

from lct_tf.data.dataset import Dataset
from lct_tf.data.table import HEADINGS
from lct_tf.errors import InputError
from lct_tf.report.tables import write_csv


def write_sheet(path: Path, dataset: Dataset, group_column: str | None = None) -> None:
    """Writes the sheet. Skipped files get a row without a label, so that one can be added."""
    if not dataset.has_files:
        raise InputError(
            f"{dataset.name} has no image files for a sheet to name. --save writes npz."
        )
    columns = [dataset.cells(role) for role in ("label", "client", "patient")]
    columns.append(np.array(["train", "validation", "test", ""])[dataset.splits])
    headings = [*HEADINGS]
    if group_column and group_column not in HEADINGS:
        headings.append(group_column)
        columns.append(dataset.cells("group"))
    skipped = ([file] for file, reason in dataset.skipped if not reason.startswith("no such image"))
    rows = zip(dataset.image_file.names(), *columns, strict=True)
    write_csv(path, headings, itertools.chain(rows, skipped))

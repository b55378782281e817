"""Reading the data of an existing run again, as that run had it."""

import csv
import dataclasses
import functools
import logging
import os
import re

import numpy as np

from lct_tf.data.aliases import client_aliases
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import load_dataset, locate
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.report.tables import write_csv
from lct_tf.runs import local, migration
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings, MovedData

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def dataset_of(folder: RunFolder, data: DataSettings, without: tuple[str, ...] = ()) -> Dataset:
    """Loads `data`, which has the run's fingerprint only if it still holds the run's images.

    Where the reader has since been corrected, the run goes on with the corrected pixels.
    """
    config = folder.config()
    dataset = load_dataset(data)
    is_revised = False
    if dataset.fingerprint == config.data_fingerprint or not is_revised:
        return dataset
    why = (
        f"{folder.path} was begun by an earlier lct-tf, which read {dataset.name} differently. "
        f"Now: {' '.join(dataset.revisions)}"
    )
    if not _has_same_rows(folder, dataset):
        raise InputError(
            f"{why} The images or labels are thus not the run's, so train a new one. The run's "
            "model and report can still be used."
        )
    _warn_once(f"{why} The run goes on with the corrected images, so its scores may change.")
    return dataclasses.replace(dataset, fingerprint=config.data_fingerprint)


def data_of(folder: RunFolder, moved: MovedData) -> Dataset:
    """Loads the images of a simulated run, and refuses any others."""
    config = folder.config()
    if config.on_phones:
        raise InputError("This run's images are on phones. Give its lct serve command again.")
    if config.at_sites:
        raise InputError(
            "This run's images are at its sites. Give its lct serve command again, or run lct "
            "evaluate at a site, on that site's folder."
        )
    settings = moved.applied_to(config.settings.data)
    local.check_restored(folder.path, vars(settings))
    dataset = dataset_of(folder, settings)
    if dataset.fingerprint != config.data_fingerprint:
        raise InputError(f"{settings.dataset} does not hold the data that this run was trained on.")
    return dataset


def record_splits(folder: RunFolder, dataset: Dataset) -> None:
    """Stores any aliases of the clients, and brings an earlier release's folder up to date."""
    migration.upgrade(folder)
    if not folder.splits_file.exists():
        folder.save_history(SplitHistory.of(dataset, folder.partition()), dataset)
    if aliases := client_aliases(dataset):
        write_csv(folder.local_folder / "clients.csv", ("name", "alias"), aliases.items())
        migration.rename_clients(folder, aliases)


def release_of(folder: RunFolder, data: DataSettings, without: tuple[str, ...] = ()) -> None:
    """Says how to read a folder of images for a run of the first release."""
    if folder.config().reader_version == 1 and os.path.isdir(locate(data).dataset):
        return FirstRelease(skipped_files(folder) + without)
    return None


def skipped_files(folder: RunFolder) -> tuple[str, ...]:
    """Reads `skipped.csv`, and takes off the quote that keeps a name from being a formula."""
    if not (table := folder.skipped_table).exists():
        return ()
    with reading(table), table.open(encoding="utf-8-sig", newline="") as file:
        return tuple(re.sub(r"^'(?=\s*[=+@-])", "", row[0]) for row in csv.reader(file) if row)[1:]


def _has_same_rows(folder: RunFolder, dataset: Dataset) -> bool:
    config, partition = folder.config(), folder.partition()
    rows = np.concatenate([partition.train, partition.validation, partition.test])
    count, settings = len(dataset.labels), config.settings
    # Under label noise, only the first client's labels are the data's.
    clean = slice(partition.client_starts[1] if settings.partition.label_noise else None)
    return (
        (dataset.image_shape, tuple(dataset.class_names))
        == (config.image_shape, config.class_names)
        and (rows.max() < count if settings.splits.most_images else len(rows) == count)
        and np.array_equal(dataset.labels[partition.train[clean]], partition.train_labels[clean])
    )

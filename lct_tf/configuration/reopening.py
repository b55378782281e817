"""Reads the data of an existing run again, as that run had it."""

import functools
import logging

from lct_tf.data.aliases import client_aliases
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import load_dataset
from lct_tf.errors import InputError
from lct_tf.report.tables import write_csv
from lct_tf.runs import local
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import rename_clients
from lct_tf.runs.migration.rows import find_table
from lct_tf.runs.table import Found, RunTable
from lct_tf.settings import DataSettings, MovedData

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def to_resume(folder: RunFolder, data: DataSettings) -> Dataset:
    """Loads the run's own images, and refuses if the user has changed them since."""
    config = folder.config()
    advice = f"To go on from its model, give --start={folder.path} and another --out."
    try:
        found = find(folder, data)
    except InputError as error:
        raise InputError(f"{folder.path} holds a different run. {error} {advice}") from error
    is_finished = folder.last_round() >= config.settings.method.rounds
    if found.is_edited or (found.is_changed and is_finished):
        raise InputError(
            f"{folder.path} holds a different run: the images or labels of {data.dataset} have "
            f"changed. It {found.difference}. {advice}"
        )
    return _announced(found, data)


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
    return _announced(find(folder, settings), settings)


def find(folder: RunFolder, data: DataSettings) -> Found:
    read = functools.partial(load_dataset, data)
    if folder.table_file.exists():
        return RunTable.read(folder.table_file).find(data, read)
    if table := find_table(folder, data, folder.config().data_fingerprint, folder.split_history()):
        return table.find(data, read)
    read()  # If the data cannot be read at all, that is the cause.
    raise InputError(
        f"{data.dataset} does not hold the data that this run was trained on. It has changed, or "
        f"the lct-tf that began the run read it differently, and {folder.table_file} is not "
        "there to tell. The run's model, scores and report still open."
    )


def record(folder: RunFolder, dataset: Dataset, history: SplitHistory | None = None) -> None:
    """Stores a run's table, splits and aliases if it lacks them. A new run passes `history`."""
    if history and dataset.skipped:
        write_csv(folder.skipped_table, ("file", "reason"), dataset.skipped)
    if folder.owner is folder and not folder.table_file.exists():
        RunTable.of(dataset).write(folder.table_file)
    if history or not folder.splits_file.exists():
        folder.save_history(history or SplitHistory.of(dataset, folder.partition()), dataset)
    if aliases := client_aliases(dataset):
        write_csv(folder.local_folder / "clients.csv", ("name", "alias"), aliases.items())
        rename_clients(folder, aliases)


def _announced(found: Found, data: DataSettings) -> Dataset:
    if found.difference:
        _warn_once(
            f"{data.dataset} {found.difference}. The run keeps the table that it began with."
        )
    return found.dataset

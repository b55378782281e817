"""Gives clients neutral names where they are patients, since scores are shared by client."""

import dataclasses
import re
from collections.abc import Sequence
from string import digits

import numpy as np

from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition
from lct_tf.data.pictures.listing import without_extension
from lct_tf.errors import InputError
from lct_tf.settings.learning import MOST_SITES

_PERSON = r"patient|pa[cz]iente|subject|participant|person|proband|donor|mrn"
_ID = re.compile(rf"(?i)({_PERSON}|\b(p|pat|pid|sub|case))([\W_]*id)?[\W_]*\d|\d{{5}}")
_ID_HEADING = re.compile(rf"(?i){_PERSON}|\b(pat|pid|case)(\b|_|id)")


def client_aliases(dataset: Dataset) -> dict[str, str]:
    """Returns an alias for each client's name, or nothing if the clients are not patients."""
    names = dataset.client_names
    known = (dataset.clients >= 0) & (dataset.patients >= 0)
    pairs = np.unique(np.stack([dataset.clients[known], dataset.patients[known]]), axis=1)
    are_patients = (
        _mostly(np.bincount(pairs[0], minlength=len(names)) == 1)
        or _mostly([bool(_ID.search(name)) for name in names])
        or _ID_HEADING.search(dataset.client_column)
        or (len(names) > MOST_SITES and any(dataset.image_file.names()))  # Too many for sites.
    )
    return {name: f"client {n}" for n, name in enumerate(names, 1)} if are_patients else {}


def with_aliases(dataset: Dataset) -> Dataset:
    names = list(client_aliases(dataset).values()) or dataset.client_names
    return dataclasses.replace(dataset, client_names=names)


def renamed(partition: Partition, aliases: dict[str, str]) -> Partition:
    names = [aliases.get(name, name) for name in partition.client_names]
    return dataclasses.replace(partition, client_names=np.array(names))


def check_groups(dataset: Dataset, column: str | None) -> None:
    """Refuses a --group_column whose values, which the report shows, name patients or files."""
    if not (names := dataset.group_names):
        return
    cells, patients = dataset.cells("group"), dataset.cells("patient")
    # Numbers are shown in bands, so they are refused only if they are known to be ids.
    are_names = [
        without_extension(n) != n or bool(_ID.search(n) and n.strip(digits)) for n in names
    ]
    if _mostly((cells == patients)[cells != ""]) or _mostly(are_names):
        raise InputError(
            f"--group_column={column} holds the names of patients or files, which the report would "
            "give away. Choose another column: local/predictions.csv has each image's result."
        )


def _mostly(flags: Sequence[bool] | np.ndarray) -> bool:
    return bool(2 * np.sum(flags) > len(flags))

"""TFF's federated datasets, read from their SQLite files, so that TFF itself is not needed."""

import contextlib
import sqlite3
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lct_tf import quiet, seeds
from lct_tf.data import layouts
from lct_tf.data.downloads import download
from lct_tf.data.source import Batch, Contents, Source, Split
from lct_tf.errors import InputError

_URL = "https://storage.googleapis.com/tff-datasets-public/{}.sqlite.lzma"
CHARACTERS = list(string.digits + string.ascii_uppercase + string.ascii_lowercase)


class _Published(NamedTuple):
    title: str  # Recipes go by this.
    file: str
    split_prefix: str
    image_key: str
    shape: tuple[int, int, int]
    label_key: str
    class_names: list[str] | None
    sampled_clients: int | None = None  # Their examples are then split anew.


_EMNIST = _Published(
    "femnist (all)", "emnist_all", "all_", "pixels", (28, 28, 1), "label", CHARACTERS
)

DATASETS = {
    "tff/emnist": _EMNIST,
    "tff/emnist_digits": _EMNIST._replace(
        title="femnist (digits)", split_prefix="digits_only_", class_names=CHARACTERS[:10]
    ),
    "femnist": _EMNIST._replace(title="femnist", sampled_clients=180),  # As LEAF's 5% sample.
    "tff/celeba": _Published(
        "celeba",
        "celeba",
        "split_by_clients_",
        "image",
        (84, 84, 3),
        "smiling",
        ["not smiling", "smiling"],
    ),
    "tff/cifar100": _Published(
        "cifar100 (TFF)", "cifar100", "", "image", (32, 32, 3), "label", None
    ),
}


def source(name: str) -> Source:
    published = DATASETS[name]

    def read() -> Contents:
        path = download(_URL.format(published.file))
        return Contents(_batches(path, published), published.class_names)

    return Source(published.title, "1", read)


def _batches(path: Path, published: _Published) -> Iterator[Batch]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            wanted = _sample(database, published)
            for name, split in ("train", Split.TRAIN), ("test", Split.TEST):
                rows = database.execute(
                    "SELECT client_id, serialized_example_proto FROM examples "
                    "WHERE split_name = ? ORDER BY rowid",
                    [published.split_prefix + name],
                )
                while block := rows.fetchmany(512):
                    if kept := [row for row in block if wanted is None or row[0] in wanted]:
                        yield _parsed(kept, published, Split.UNASSIGNED if wanted else split)
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {path}: {error}. Delete it to download it again.") from error


def _sample(database: sqlite3.Connection, published: _Published) -> set[str] | None:
    if published.sampled_clients is None:
        return None
    query = "SELECT DISTINCT client_id FROM client_metadata WHERE split_name = ? ORDER BY 1"
    clients = [client for (client,) in database.execute(query, [published.split_prefix + "train"])]
    return set(seeds.generator(0, "writers").permutation(clients)[: published.sampled_clients])


def _parsed(rows: list[tuple[str, bytes]], published: _Published, split: Split) -> Batch:
    quiet.import_tensorflow()
    import tensorflow as tf

    is_ink = published.image_key == "pixels"  # Floats from 0 to 1.
    features = {
        published.image_key: tf.io.FixedLenFeature(
            published.shape, tf.float32 if is_ink else tf.int64
        ),
        published.label_key: tf.io.FixedLenFeature((), tf.int64),
    }
    clients, records = zip(*rows, strict=True)
    parsed = tf.io.parse_example(records, features)
    images = layouts.as_pixels(np.asarray(parsed[published.image_key]), 1 if is_ink else 255)
    return Batch(images, np.asarray(parsed[published.label_key]), split, clients)

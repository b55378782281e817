"""Reads a source once into a folder that later runs, and all workers, only map."""

import contextlib
import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from lct_tf import files
from lct_tf.data import pixels
from lct_tf.data.classes import natural_order, number_classes
from lct_tf.data.dataset import ABOUT_FILE, COLUMNS_FILE, IMAGES_FILE, Dataset
from lct_tf.data.source import Batch, Source
from lct_tf.errors import InputError

_READER_VERSION = 1  # Raise it whenever a reader would give another result for the same files.


def cached(source: Source, identity: str, image_size: int | None) -> Dataset:
    """The dataset of `source`. Only the latest version under one `identity` is kept."""
    home = files.cache_folder("data") / _digest(identity)
    folder = home / _digest(f"{_READER_VERSION} {source.version}")
    with files.writing(home), FileLock(home.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
            return Dataset.open(folder)
        shutil.rmtree(home, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            _store(source, image_size, folder)
        except BaseException:
            shutil.rmtree(home, ignore_errors=True)
            raise
        return Dataset.open(folder)


def _store(source: Source, image_size: int | None, folder: Path) -> None:
    contents = source.read()
    digest = hashlib.sha256()
    shape: tuple[int, ...] | None = None
    labels, splits, clients = [], [], []
    with files.replacing(folder / IMAGES_FILE) as file:
        for batch in contents.batches:
            images = _resized(batch, image_size)
            shape = shape or images.shape[1:]
            if images.shape[1:] != shape:
                raise InputError(
                    f"{source.name} holds images of the shapes {shape} and {images.shape[1:]}. "
                    "Give --image_size if only their sizes differ."
                )
            file.write(images.data)
            digest.update(images.data)
            labels.append(batch.labels)
            splits.append(np.broadcast_to(batch.split, len(images)))
            clients.append(np.broadcast_to(batch.client, len(images)))
    if shape is None:
        raise InputError(f"{source.name} holds no images.")

    numbers, class_names = number_classes(np.concatenate(labels), contents.class_names)
    if len(np.unique(numbers)) < 2:
        raise InputError(f"All images of {source.name} have the class {class_names[numbers[0]]!r}.")
    owners, client_names = _numbered(clients)
    columns = {
        "labels": numbers.astype(np.int32),
        "splits": np.concatenate(splits).astype(np.int8),
        "clients": owners,
    }
    for column in columns.values():
        digest.update(column.data)
    digest.update(json.dumps([shape, class_names]).encode())
    with files.replacing(folder / COLUMNS_FILE) as file:
        np.savez(file, **columns)
    about = {
        "name": source.name,
        "shape": [len(numbers), *shape],
        "class_names": class_names,
        "client_names": client_names,
        "fingerprint": digest.hexdigest(),
    }
    files.write_json(folder / ABOUT_FILE, about)  # Last: the folder counts only once it is there.


def _resized(batch: Batch, image_size: int | None) -> np.ndarray:
    size = pixels.target_size(*batch.images.shape[1:3], image_size)
    if batch.images.shape[1:3] == size:
        return np.ascontiguousarray(batch.images)
    return np.stack([pixels.fit(image, size) for image in batch.images])


def _numbered(parts: Iterable[np.ndarray]) -> tuple[np.ndarray, list[str]]:
    values, positions = np.unique(np.concatenate(list(parts)), return_inverse=True)
    names = sorted((str(value) for value in values if value), key=natural_order)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(value, -1) for value in values], np.int32)[positions], names


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]

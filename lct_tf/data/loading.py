"""Loads `--dataset` with the right reader, through the cache."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf.data import cache
from lct_tf.data.dataset import ABOUT_FILE, IMAGES_FILE, Dataset
from lct_tf.data.names import printable
from lct_tf.data.partition_file import with_partition
from lct_tf.data.pictures.discovery import given_paths
from lct_tf.data.source import Batch, Contents, Source
from lct_tf.data.sources import in_memory
from lct_tf.data.sources.choosing import source_of
from lct_tf.data.table import Table
from lct_tf.errors import InputError, Question
from lct_tf.files import reading
from lct_tf.settings import DataSettings

_log = logging.getLogger(__name__)

_SKIPPED_SHOWN = 10


def with_stored_dataset(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with any in-memory `dataset` stored, and replaced by its path."""
    given = options.get("dataset")
    if given is None or isinstance(given, str | os.PathLike):
        return dict(options)
    settings = DataSettings.pick({**options, "dataset": DataSettings.dataset})
    sizes: set[tuple[int, ...]] = set()
    folder = cache.kept(source := in_memory.source(given, sizes), settings)
    if any(len(set(size)) > 1 for size in sizes):
        # The object cannot be read again later, and earlier runs may have cropped its images.
        cropped = cache.kept(source, dataclasses.replace(settings, max_crop=1))
        for max_crop, stored in (1, cropped), (settings.max_crop, folder):
            with contextlib.suppress(FileExistsError):
                _variant(folder, max_crop).symlink_to(Path("..", stored.name))
    return {**options, "dataset": folder}


def _variant(stored: Path, max_crop: float) -> Path:
    return stored / f"max_crop={max_crop:g}"


def locate(settings: DataSettings) -> DataSettings:
    """Returns the settings with absolute paths, so that they work from any folder."""
    dataset, labels = os.path.expanduser(settings.dataset), settings.labels
    if dataset != "digits" and os.path.exists(dataset):
        dataset = os.path.abspath(dataset)
    if paths := given_paths(labels, os.curdir if labels and os.path.isfile(labels) else dataset):
        labels = ",".join(_located(path, dataset) for path in paths)
    dealt = settings.partition_file and os.path.abspath(os.path.expanduser(settings.partition_file))
    return dataclasses.replace(settings, dataset=dataset, labels=labels, partition_file=dealt)


def _located(sheet: str, dataset: str) -> str:
    places = os.path.expanduser(sheet), os.path.join(dataset, sheet)
    found = [os.path.abspath(place) for place in places if os.path.isfile(place)]
    if not found and not dataset.lower().endswith(".zip"):  # It may lie in the archive.
        raise InputError(f"--labels={sheet}: there is no such file.")
    return found[0] if found else sheet


def load_dataset(settings: DataSettings) -> Dataset:
    try:
        dataset = load_part(settings)
    except Question as question:
        readings = (each for each in question.readings if not each.has_one_class)
        raise Question(question.cause, readings) from None
    if file := locate(settings).partition_file:
        dataset = with_partition(dataset, Path(file))
    if dataset.labels.min() == dataset.labels.max():
        only, skipped = dataset.class_names[dataset.labels[0]], dataset.skipped
        why = skipped and " {:,} were skipped, such as {!r}: {}.".format(len(skipped), *skipped[0])
        raise InputError(f"All images of {dataset.name} have the class {only!r}.{why or ''}")
    return dataset


def load_part(settings: DataSettings) -> Dataset:
    """Loads a dataset that may have only one class, as a single site's may."""
    settings = locate(dataclasses.replace(settings, partition_file=None))
    path = Path(settings.dataset)
    with reading(path):
        if (path / ABOUT_FILE).exists() and (path / IMAGES_FILE).exists():
            return _stored_object(path, settings)
        source = source_of(settings)
    return cache.cached(source, settings)


def load_files(settings: DataSettings, names: list[str]) -> Dataset:
    """Reads these files of a folder or a zip, in this order, and nothing that labels them."""
    settings = locate(dataclasses.replace(settings, labels=None, group_column=None))
    with reading(settings.dataset):
        source = source_of(settings, lambda *_: Table(names, {"label": ["any"] * len(names)}))
    return cache.cached(source, settings, part=names)


def load_rows(settings: DataSettings, rows: np.ndarray) -> Dataset:
    """Reads the data, and keeps only these rows."""
    whole = load_part(settings)
    names, images = whole.file_names(rows.tolist()) * whole.has_files, whole.image_file.map()
    clients, patients, groups = (whole.cells(role)[rows] for role in ("client", "patient", "group"))
    pixels = [images[row] for row in rows]
    batch = Batch(pixels, whole.labels[rows], whole.splits[rows], clients, patients, names, groups)
    source = Source(whole.name, whole.fingerprint, lambda: Contents([batch], whole.class_names))
    part = cache.cached(source, settings, rows.tolist())
    return dataclasses.replace(part, bit_depths=whole.bit_depths)


def resized(
    dataset: Dataset, data: DataSettings, side: int, max_crop: float | None = None
) -> Dataset:
    """Reads the same rows again at another size, or with another crop."""
    max_crop = data.max_crop if max_crop is None else max_crop
    data = dataclasses.replace(data, image_size=side, max_crop=max_crop)
    return (dataset.reread or load_part)(data)


def _stored_object(path: Path, settings: DataSettings) -> Dataset:
    if _variant(path, 1).exists() and not (path := _variant(path, settings.max_crop)).exists():
        raise InputError(f"A dataset that is given as an object needs {path.name}.")
    stored, size = Dataset.open(path.resolve()), settings.image_size
    if size and stored.image_shape[:2] != (size, size):
        raise InputError(f"A dataset that is given as an object needs image_size={size}.")
    return dataclasses.replace(stored, max_crop=settings.max_crop)


def announce(dataset: Dataset) -> None:
    """Says what the reader decided and left out, also when the dataset comes from the cache."""
    if sources := [f"{role}s from {source}" for role, source in dataset.sources.items()]:
        labels_first = sorted(sources, key=lambda each: each[0] != "l")
        _log.info("Taking %s.", printable("; ".join(labels_first)))
    for note in dataset.notes:
        _log.info("%s", printable(note))
    for warning in dataset.warnings:
        _log.warning("%s", printable(warning))
    if not dataset.skipped:
        return
    kinds = "; ".join(f"{count:,}: {kind}" for kind, count in dataset.skipped_counts.items())
    lines = [f"{len(dataset.skipped):,} skipped ({kinds})."]
    lines += [f"  {file}: {reason}" for file, reason in dataset.skipped[:_SKIPPED_SHOWN]]
    if len(dataset.skipped) > _SKIPPED_SHOWN:
        lines.append("  All are listed in a run's local/skipped.csv, and by lct data --json.")
    _log.warning("%s", "\n".join(map(printable, lines)))

"""From `--dataset` to a dataset, by way of the right reader and the cache."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf.data import cache
from lct_tf.data.dataset import ABOUT_FILE, IMAGES_FILE, Dataset
from lct_tf.data.names import natural_order, printable
from lct_tf.data.pictures.listing import walk
from lct_tf.data.source import Source, reading
from lct_tf.data.sources import (
    cifar,
    digits,
    idx,
    in_memory,
    leaf,
    medmnist,
    npz,
    pictures,
    tfds,
    tff_sqlite,
)
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_log = logging.getLogger(__name__)

_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SKIPPED_SHOWN = 10


def with_stored_dataset(options: Mapping[str, Any]) -> dict[str, Any]:
    """The API's options, with a `dataset` that is an object replaced by a path to its contents."""
    given = options.get("dataset")
    if given is None or isinstance(given, str | os.PathLike):
        return dict(options)
    settings = DataSettings.pick({**options, "dataset": DataSettings.dataset})
    return {**options, "dataset": cache.kept(in_memory.source(given), settings)}


def locate(settings: DataSettings) -> DataSettings:
    """The same settings with paths made absolute, so that they hold from another folder."""
    dataset, labels = os.path.expanduser(settings.dataset), settings.labels
    if dataset != "digits" and os.path.exists(dataset):
        dataset = os.path.abspath(dataset)
    if labels:
        places = os.path.expanduser(labels), os.path.join(dataset, labels)
        found = [os.path.abspath(place) for place in places if os.path.isfile(place)]
        if not found:
            raise InputError(f"--labels={labels}: there is no such file.")
        labels = found[0]
    return dataclasses.replace(settings, dataset=dataset, labels=labels)


def load_dataset(settings: DataSettings) -> Dataset:
    dataset = load_part(settings)
    if dataset.labels.min() == dataset.labels.max():
        only, skipped = dataset.class_names[dataset.labels[0]], dataset.skipped
        why = skipped and " {:,} were skipped, such as {!r}: {}.".format(len(skipped), *skipped[0])
        raise InputError(f"All images of {dataset.name} have the class {only!r}.{why or ''}")
    return dataset


def load_part(settings: DataSettings) -> Dataset:
    """One site's images, which may all be of one class."""
    settings = locate(settings)
    path = Path(settings.dataset)
    with reading(path):
        if (path / ABOUT_FILE).exists() and (path / IMAGES_FILE).exists():
            stored, size = Dataset.open(path), settings.image_size
            if size and stored.image_shape[:2] != (size, size):
                raise InputError(f"A dataset that is given as an object needs image_size={size}.")
            return stored
        source = _source(settings)
    return cache.cached(source, settings)


def announce(dataset: Dataset) -> None:
    """Says what the reader decided and left out, also when the dataset comes from the cache."""
    for note in dataset.notes:
        _log.info("%s", printable(note))
    if not dataset.skipped:
        return
    kinds = "; ".join(f"{count:,}: {kind}" for kind, count in dataset.skipped_counts.items())
    lines = [f"{len(dataset.skipped):,} skipped ({kinds})."]
    lines += [f"  {file}: {reason}" for file, reason in dataset.skipped[:_SKIPPED_SHOWN]]
    if len(dataset.skipped) > _SKIPPED_SHOWN:
        lines.append("  All are listed in a run's skipped.csv, and by lct data --json.")
    _log.warning("%s", "\n".join(map(printable, lines)))


def _source(settings: DataSettings) -> Source:
    name, path = settings.dataset, Path(settings.dataset)
    is_folder = path.is_absolute() and path.is_dir()
    if settings.labels and not is_folder:
        raise InputError(f"--labels goes with a folder of images, and {name} is not a folder.")
    if is_folder:
        return _folder_source(path, settings)
    if path.is_absolute() and path.is_file():
        return _file_source(path)
    if name == "digits":
        return digits.source()
    if name in medmnist.DATASETS:
        return medmnist.source(name)
    if name in tff_sqlite.DATASETS:
        return tff_sqlite.source(name)
    if tfds.NAME.fullmatch(name):
        return tfds.source(name)
    raise InputError(f"--dataset={name}: there is no such file or folder.")


def _file_source(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz.source(path.stem, [path])
    if suffix == ".json":
        return leaf.source(path, [path])
    if suffix in _SHEET_SUFFIXES:
        raise InputError(f"Give the folder of images as --dataset, and {path.name} as --labels.")
    raise InputError(f"{path} is not an npz or JSON file. Unpack an archive, and give its folder.")


def _folder_source(folder: Path, settings: DataSettings) -> Source:
    if settings.labels or any(inner for inner, _ in walk(str(folder))):
        return pictures.source(folder, settings)
    visible = (path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    paths = sorted(visible, key=lambda path: natural_order(path.name))
    if parts := [path for path in paths if path.suffix.lower() == ".npz"]:
        return npz.source(folder.name, parts)
    if parts := [path for path in paths if idx.FILE_NAME.fullmatch(path.name)]:
        return idx.source(folder, parts)
    if parts := [path for path in paths if path.name in cifar.FILE_NAMES]:
        return cifar.source(parts)
    if any(path.name in cifar.PICKLED_NAMES for path in paths):
        raise InputError(f"{folder} is CIFAR as pickles, which are unsafe. Use its binary version.")
    if any(walk(str(folder))):
        return pictures.source(folder, settings)  # It explains that labels are needed.
    if parts := leaf.find(folder):
        return leaf.source(folder, parts)
    raise InputError(f"{folder} holds no images, and no npz, IDX, CIFAR or LEAF files.")

"""From `--dataset` to a dataset, by way of the right reader and the cache."""

import dataclasses
import re
from pathlib import Path

from lct_tf.data.arrays import reading
from lct_tf.data.cache import cached
from lct_tf.data.classes import natural_order
from lct_tf.data.dataset import Dataset
from lct_tf.data.source import Source
from lct_tf.data.sources import digits, idx, npz, tfds
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_TFDS_NAME = re.compile(r"[a-z][a-z0-9_]*(/[\w-]+)?(:[\d.*]+)?")


def locate(settings: DataSettings) -> DataSettings:
    """The same settings with any path made absolute, so that they hold from another folder."""
    path = Path(settings.dataset).expanduser()
    with reading(path):
        if settings.dataset == "digits" or not path.exists():
            return settings
        return dataclasses.replace(settings, dataset=str(path.resolve()))


def load_dataset(settings: DataSettings) -> Dataset:
    settings = locate(settings)
    with reading(settings.dataset):
        source = _source(settings)
    return cached(source, f"{settings.dataset} {settings.image_size}", settings.image_size)


def _source(settings: DataSettings) -> Source:
    path = Path(settings.dataset)
    if settings.dataset == "digits":
        return digits.source()
    if path.is_file():
        return npz.source(path.stem, [path])
    if path.is_dir():
        return _folder_source(path)
    if _TFDS_NAME.fullmatch(settings.dataset):
        return tfds.source(settings.dataset, settings.image_size)
    raise InputError(f"--dataset={settings.dataset}: there is no such file or folder.")


def _folder_source(folder: Path) -> Source:
    visible = (path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    paths = sorted(visible, key=lambda path: natural_order(path.name))
    if parts := [path for path in paths if path.suffix.lower() == ".npz"]:
        return npz.source(folder.name, parts)
    if parts := [path for path in paths if idx.FILE_NAME.fullmatch(path.name)]:
        return idx.source(folder, parts)
    raise InputError(f"{folder} holds neither npz files nor IDX files.")

"""Which reader `--dataset` calls for."""

from pathlib import Path

from lct_tf.data.names import natural_order
from lct_tf.data.pictures.listing import SHEET_SUFFIXES, list_folder
from lct_tf.data.source import Source
from lct_tf.data.sources import (
    archive,
    cifar,
    digits,
    hub,
    idx,
    leaf,
    medmnist,
    npz,
    parquet,
    pictures,
    tfds,
    tff_sqlite,
)
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings


def source_of(settings: DataSettings, table_of: pictures.TableOf | None = None) -> Source:
    """`table_of` takes the place of all that a folder of images says about them."""
    name, path = settings.dataset, Path(settings.dataset)
    is_folder = path.is_absolute() and path.is_dir()
    if path.is_absolute() and path.is_file() and path.suffix.lower() == ".zip":
        return archive.source(path, settings, lambda inner: source_of(inner, table_of))
    if settings.labels and not is_folder:
        raise InputError(f"--labels goes with a folder of images, and {name} is not a folder.")
    if is_folder and table_of:
        return pictures.source(list_folder(name), settings, table_of)
    if table_of:
        raise InputError(f"{name} is not a folder of images.")
    if is_folder:
        return _folder_source(path, settings)
    if path.is_absolute() and path.is_file():
        return _file_source(path, settings)
    if name == "digits":
        return digits.source()
    if name in medmnist.DATASETS:
        return medmnist.source(name)
    if name in tff_sqlite.DATASETS:
        return tff_sqlite.source(name)
    if hub.NAME.fullmatch(name):
        return hub.source(settings)
    if tfds.NAME.fullmatch(name):
        return tfds.source(name)
    raise InputError(f"--dataset={name}: there is no such file or folder.")


def _file_source(path: Path, settings: DataSettings) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz.source(path.stem, [path])
    if suffix == ".parquet":
        return parquet.source(path.stem, path.parent, [path.name], settings)
    if suffix == ".json":
        return leaf.source(path, [path])
    if suffix in SHEET_SUFFIXES:
        raise InputError(f"Give the folder of images as --dataset, and {path.name} as --labels.")
    raise InputError(
        f"{path} is not an npz, Parquet, JSON or zip file. Unpack it, and give its folder."
    )


def _folder_source(folder: Path, settings: DataSettings) -> Source:
    listing = list_folder(str(folder))
    shards = [file for file in listing.tables if file.lower().endswith(".parquet")]
    # A dataset's repository may have a folder of illustrations beside its shards.
    may_be_shards = shards and len(listing.images) < 2 and not settings.labels
    if may_be_shards and (not listing.images or parquet.holds_images(folder / shards[0])):
        return parquet.source(folder.name, folder, shards, settings)
    if settings.labels or any(inner for inner in listing.images):
        return pictures.source(listing, settings)
    parts = [folder / file for file in listing.tables if file.lower().endswith(".npz")]
    if parts := [each for each in parts if each.parent == folder] or parts * (not listing.images):
        return npz.source(folder.name, parts, folder, settings.client_column)
    visible = (path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    paths = sorted(visible, key=lambda path: natural_order(path.name))
    if parts := [path for path in paths if idx.FILE_NAME.fullmatch(path.name)]:
        return idx.source(folder, parts)
    if parts := [path for path in paths if path.name in cifar.FILE_NAMES]:
        return cifar.source(parts)
    if any(path.name in cifar.PICKLED_NAMES for path in paths):
        raise InputError(f"{folder} is CIFAR as pickles, which are unsafe. Use its binary version.")
    if listing.images:
        return pictures.source(listing, settings)  # It finds a sheet, or asks for one.
    if parts := leaf.find(folder):
        return leaf.source(folder, parts)
    raise InputError(f"{folder} holds no images, and no npz, Parquet, IDX, CIFAR or LEAF files.")

"""Which reader `--dataset` calls for."""

from pathlib import Path

from lct_tf.data.names import natural_order
from lct_tf.data.pictures.listing import walk
from lct_tf.data.source import FirstRelease, Source
from lct_tf.data.sources import cifar, digits, idx, leaf, medmnist, npz, pictures, tfds, tff_sqlite
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")


def source_of(settings: DataSettings, release: FirstRelease | None = None) -> Source:
    name, path = settings.dataset, Path(settings.dataset)
    is_folder = path.is_absolute() and path.is_dir()
    if settings.labels and not is_folder:
        raise InputError(f"--labels goes with a folder of images, and {name} is not a folder.")
    if is_folder:
        return _folder_source(path, settings, release)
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


def _folder_source(folder: Path, settings: DataSettings, release: FirstRelease | None) -> Source:
    if settings.labels or any(inner for inner, _ in walk(str(folder))):
        return pictures.source(folder, settings, release)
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
        return pictures.source(folder, settings, release)  # It explains that labels are needed.
    if parts := leaf.find(folder):
        return leaf.source(folder, parts)
    raise InputError(f"{folder} holds no images, and no npz, IDX, CIFAR or LEAF files.")

"""Any TensorFlow Datasets set of images with one label each, and the papers' three odd ones."""

import contextlib
import importlib.util
import logging
import re
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import quiet, seeds
from lct_tf.data.downloads import fetch
from lct_tf.data.source import Batch, Contents, Source, Split
from lct_tf.errors import InputError, LctError

_log = logging.getLogger(__name__)

NAME = re.compile(r"[a-z][a-z0-9_]*(/[\w-]+)?(:[\d.*]+)?")
ALIASES = {
    "imagenet32": "imagenet_resized/32x32",
    "celeba": "celeb_a",
    # This configuration is ViT-FL's preprocessing: radius 300, local mean removed, edge clipped.
    "retina": "diabetic_retinopathy_detection/btgraham-300",
}
_EMNIST_47 = list(string.digits + string.ascii_uppercase + "abdefghnqrt")
_RETINA_PER_CLASS = {Split.TRAIN: 3000, Split.VALIDATION: 1500, Split.TEST: 1500}


def source(name: str) -> Source:
    return Source(name, "1", lambda: _read(name))


def _read(name: str) -> Contents:
    builder = _builder(ALIASES.get(name, name))
    if name == "retina":
        if not builder.is_prepared() and not importlib.util.find_spec("cv2"):
            raise InputError("Preparing retina needs OpenCV: pip install opencv-python-headless")
        _prepare(builder, name)
        return Contents(_retina(builder), ["healthy", "diseased"])
    if builder.name == "celeb_a":
        _prepare(builder, name)
        return Contents(_smiles(builder), ["not smiling", "smiling"])

    image_key, label_key = _keys(builder, name)
    _prepare(builder, name)
    class_names = builder.info.features[label_key].names  # CIFAR's arrive with the download.
    is_emnist = builder.name == "emnist"  # NIST stores these on their side.
    if is_emnist and len(class_names) == len(_EMNIST_47):
        class_names = _EMNIST_47
    batches = (
        Batch([np.swapaxes(e[image_key], 0, 1) if is_emnist else e[image_key]], e[label_key], split)
        for split, e in _examples(builder)
    )
    return Contents(batches, class_names)


def _smiles(builder: Any) -> Iterator[Batch]:
    for split, example in _examples(builder):
        person = str(example["identity"]["Identity_No"])
        yield Batch([example["image"]], int(example["attributes"]["Smiling"]), split, person)


def _retina(builder: Any) -> Iterator[Batch]:
    """As ViT-FL: left eyes, healthy against grades 2 to 4, in equal numbers."""
    import tensorflow_datasets as tfds

    pools: dict[tuple[bool, bool], list[bytes]] = {
        (is_train, is_diseased): [] for is_train in (True, False) for is_diseased in (True, False)
    }
    for split, example in _examples(builder, decoders={"image": tfds.decode.SkipDecoding()}):
        if example["name"].endswith(b"_left") and example["label"] != 1:
            pools[split == Split.TRAIN, bool(example["label"])].append(example["name"])

    chosen: dict[bytes, Split] = {}
    random = seeds.generator(0, "retina")
    for (is_train, _), names in pools.items():
        # The validation split alone has too few diseased eyes, so it shares a pool with the test.
        splits = [Split.TRAIN] if is_train else [Split.VALIDATION, Split.TEST]
        available = min(len(pools[is_train, is_diseased]) for is_diseased in (True, False))
        count = min(_RETINA_PER_CLASS[splits[0]], available // len(splits))
        places = np.repeat(splits, count)
        chosen.update(zip(random.permutation(sorted(names)), places, strict=False))

    decode = builder.info.features["image"].decode_example
    for _, example in _examples(builder, decoders={"image": tfds.decode.SkipDecoding()}):
        if example["name"] in chosen:
            image = np.asarray(decode(example["image"]))
            yield Batch([image], int(example["label"] > 0), chosen[example["name"]])


def _examples(builder: Any, **options: Any) -> Iterator[tuple[Split, dict[str, Any]]]:
    available = set(builder.info.splits)
    if "test" in available and next(iter(builder.as_dataset(split="test"))).get("label", 0) < 0:
        available.remove("test")  # Its labels are kept secret.
    held_out = Split.VALIDATION if "test" in available else Split.TEST
    for name, split in ("train", Split.TRAIN), ("validation", held_out), ("test", Split.TEST):
        if name in available:
            for example in builder.as_dataset(split=name, **options).as_numpy_iterator():
                yield split, example


def _builder(name: str) -> Any:
    quiet.import_tensorflow()
    import tensorflow_datasets as tfds

    if not hasattr(tfds, "list_builders"):  # It logs a failed import, and goes on half-loaded.
        raise InputError(
            f"--dataset={name} is neither a file nor a folder, and TensorFlow Datasets cannot be "
            "imported. The usual cure is: pip install 'tensorflow-metadata<1.18'"
        )
    if re.split("[/:]", name)[0] not in tfds.list_builders(with_community_datasets=False):
        raise InputError(f"--dataset={name} is neither a file, a folder nor a dataset's name.")
    try:
        return tfds.builder(name)
    except (ValueError, AssertionError) as error:
        raise InputError(f"--dataset={name}: {str(error).splitlines()[0]}") from error


def _keys(builder: Any, name: str) -> tuple[str, str]:
    import tensorflow_datasets as tfds

    image_key, label_key = (builder.info.supervised_keys or ("image", "label"))[:2]
    with contextlib.suppress(KeyError, TypeError):
        image, label = builder.info.features[image_key], builder.info.features[label_key]
        is_picture = isinstance(image, tfds.features.Image) and image.shape[-1] in (1, 3)
        is_class = isinstance(label, tfds.features.ClassLabel)
        if is_picture and image.np_dtype == np.uint8 and is_class:
            return image_key, label_key
    raise InputError(f"The TFDS dataset {name} is not one of 8-bit images with one label each.")


def _prepare(builder: Any, name: str) -> None:
    if builder.is_prepared():
        return
    _log.info("Preparing %s with TensorFlow Datasets.", name)
    try:
        # Standard output is for the result.
        with contextlib.redirect_stdout(sys.stderr), _our_downloads(builder):
            builder.download_and_prepare()
    except LctError:
        raise
    except Exception as error:  # Each builder and each transport raises its own kinds.
        raise InputError(f"Cannot download {name}: {' '.join(str(error).split())[:600]}") from error


@contextlib.contextmanager
def _our_downloads(builder: Any) -> Iterator[None]:
    """Replaces TFDS's downloader, which has no timeout, cannot resume, and cannot be configured."""
    from promise import Promise
    from tensorflow_datasets.core.download import checksums, downloader

    def download(self: Any, url: str, folder: Any, verify: bool = True) -> Any:
        if not url.startswith("http"):
            return original(self, url, folder, verify)
        known = (builder.url_infos or {}).get(url)
        # TFDS tells archives apart by this name.
        path = folder / ((known and known.filename) or Path(url.partition("?")[0]).name)
        fetch(url, Path(path), known and f"sha256:{known.checksum}")
        found = checksums.compute_url_info(path)
        return Promise.resolve(downloader.DownloadResult(path=path, url_info=found))

    original = downloader._Downloader.download
    downloader._Downloader.download = download
    try:
        yield
    finally:
        downloader._Downloader.download = original

"""Any TensorFlow Datasets set of images with one label each."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from lct_tf import quiet
from lct_tf.data import pixels
from lct_tf.data.source import Batch, Contents, Source, Split
from lct_tf.errors import InputError

_log = logging.getLogger(__name__)


def source(name: str, image_size: int | None) -> Source:
    return Source(name, "1", lambda: _read(name, image_size))


def _read(name: str, image_size: int | None) -> Contents:
    builder = _builder(name)
    features = builder.info.features
    image_key, label_key = (builder.info.supervised_keys or ("image", "label"))[:2]
    try:
        shape, class_names = features[image_key].shape, features[label_key].names
    except (KeyError, AttributeError, TypeError):
        shape = ()
    if len(shape) != 3:
        raise InputError(f"The TFDS dataset {name} is not one of images with a label each.")
    _log.info("Preparing %s with TensorFlow Datasets.", name)
    try:
        builder.download_and_prepare()
    except Exception as error:  # Each builder and each transport raises its own kinds.
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"Cannot download {name}: {cause}") from error
    size = pixels.target_size(shape[0] or 2**31, shape[1] or 2**31, image_size)

    def batches() -> Iterator[Batch]:
        for split_name, split in _splits(builder.info.splits).items():
            examples = builder.as_dataset(split=split_name)
            for example in examples.ragged_batch(64).as_numpy_iterator():
                images = [pixels.fit(_dense(image), size) for image in example[image_key]]
                yield Batch(np.stack(images), example[label_key], split)

    return Contents(batches(), class_names)


def _dense(image: Any) -> np.ndarray:
    return np.asarray(image.tolist() if image.dtype == object else image, np.uint8)


def _builder(name: str) -> Any:
    quiet.import_tensorflow()
    import tensorflow_datasets as tfds

    # Otherwise TFDS asks Google's bucket about every dataset, and retries for minutes offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    try:
        if name.split("/")[0].split(":")[0] not in tfds.list_builders(False):
            raise InputError(f"--dataset={name} is neither a file, a folder nor a dataset's name.")
        return tfds.builder(name)
    except (ValueError, AssertionError) as error:
        raise InputError(f"--dataset={name}: {str(error).splitlines()[0]}") from error


def _splits(available: Any) -> dict[str, Split]:
    splits = {"train": Split.TRAIN, "validation": Split.VALIDATION, "test": Split.TEST}
    if "test" not in available:
        splits["validation"] = Split.TEST
    return {name: split for name, split in splits.items() if name in available}

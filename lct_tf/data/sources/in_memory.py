"""A `tf.data.Dataset` or a TFF `ClientData`, given through the API.

`ClientData` is recognised by its methods, so that this works on both stacks.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lct_tf.data import layouts
from lct_tf.data.source import SPLIT_NAMES, Batch, Contents, Source, Split
from lct_tf.errors import InputError

_NAME = "dataset"
_IMAGE_KEYS = ("image", "images", "pixels", "x")
_LABEL_KEYS = ("label", "labels", "y")
_INFINITE = -1  # As `tf.data.Dataset.cardinality` reports it.


def source(given: Any, sizes: set[tuple[int, ...]]) -> Source:
    """Reads one such object, a (train, test) pair of them, or a dictionary of splits.

    Reading adds each image's height and width to `sizes`.
    """

    def measured(batch: Batch) -> Batch:
        sizes.update(image.shape[:2] for image in batch.images[:1])
        return batch

    def read() -> Contents:
        chunks = (batch.images for batch in _raw_batches(given))
        brightest = layouts.brightest_of(map(np.asarray, chunks), _NAME)
        raw = ((batch, brightest) for batch in _raw_batches(given))
        return Contents(map(measured, layouts.in_pixels(raw)))

    return Source(_NAME, "", read)


def arrays_of(given: Any, image_shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns all images of such an object as uint8, and their labels. Nothing is resized."""
    batches = list(_raw_batches(given))  # In one pass, since it may shuffle.
    brightest = layouts.brightest_of((np.asarray(each.images) for each in batches), _NAME)
    images = [each.images for each in layouts.in_pixels((each, brightest) for each in batches)]
    if (shapes := {np.shape(each)[1:] for each in images}) != {image_shape}:
        found = f"images of the shape {min(shapes - {image_shape})}" if shapes else "no image"
        raise InputError(
            f"The model takes images of the shape {image_shape}, and a dataset has {found}."
        )
    if (labels := np.concatenate([each.label for each in batches])).dtype.kind != "i":
        raise InputError("The labels must be the classes' numbers, from 0.")
    return np.concatenate(images), labels


def _raw_batches(given: Any) -> Iterator[Batch]:
    for split, data in _by_split(given):
        if hasattr(data, "client_ids"):
            for client in data.client_ids:
                yield from _elements(data.create_tf_dataset_for_client(client), split, str(client))
        else:
            yield from _elements(data, split, "")


def _by_split(given: Any) -> list[tuple[Split, Any]]:
    if isinstance(given, tuple | list) and len(given) == 2:
        return [(Split.TRAIN, given[0]), (Split.TEST, given[1])]
    if not isinstance(given, Mapping):
        return [(Split.UNASSIGNED, given)]
    if unknown := [name for name in given if name not in SPLIT_NAMES]:
        raise InputError(f"dataset has a split {unknown[0]!r}; use train, validation and test.")
    return sorted(((SPLIT_NAMES[name], data) for name, data in given.items()), key=lambda s: s[0])


def _elements(data: Any, split: Split, client: str) -> Iterator[Batch]:
    if not hasattr(data, "as_numpy_iterator"):
        raise InputError(
            "dataset must be a name, a path, a tf.data.Dataset or a ClientData, "
            f"not {type(data).__name__}."
        )
    if data.cardinality() == _INFINITE:
        raise InputError("dataset repeats for ever; leave out its repeat().")
    for element in data.as_numpy_iterator():
        images, labels = map(np.asarray, _image_and_label(element))
        has_channels = images.ndim == 3 and images.shape[2] in (1, 3, 4)
        is_batch = images.ndim == 4 or (
            images.ndim == 3 and not has_channels and labels.shape[:1] == images.shape[:1]
        )
        if not is_batch:
            images, labels = images[None], labels[None]
        layouts.check_images(images.shape, images.dtype, f"A batch of {_NAME}")
        if labels.shape[:1] != images.shape[:1]:
            raise InputError(
                f"dataset has {len(images)} images with labels of shape {labels.shape}."
            )
        yield Batch(images, layouts.as_labels(labels, _NAME), split, client)


def _image_and_label(element: Any) -> tuple[Any, Any]:
    if isinstance(element, tuple) and len(element) == 2:
        return element
    if isinstance(element, Mapping):
        images, labels = (
            [element[k] for k in keys if k in element] for keys in (_IMAGE_KEYS, _LABEL_KEYS)
        )
        if images and labels:
            return images[0], labels[0]
    raise InputError(
        "Each element of dataset must be (image, label), or a dictionary with one of "
        f"{', '.join(_IMAGE_KEYS)} and one of {', '.join(_LABEL_KEYS)}."
    )

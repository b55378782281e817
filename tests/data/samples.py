"""Small datasets, and a way to read one back whole."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from lct_tf.data.dataset import Dataset, ImageFile
from lct_tf.data.loading import load_dataset
from lct_tf.files import cache_folder
from lct_tf.settings import DataSettings

IMAGES = np.random.RandomState(0).randint(256, size=(12, 6, 5, 3)).astype(np.uint8)
LABELS = np.arange(12) % 3


def load(path, **settings):
    return load_dataset(DataSettings(dataset=path, **settings))


def load_arrays(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return load(folder / "data.npz")


def assert_holds(dataset, images=IMAGES, labels=LABELS):
    np.testing.assert_array_equal(dataset.image_file.map(), images)
    np.testing.assert_array_equal(dataset.labels, labels)


def table_of(labels, clients=None, patients=None, splits=None, digests=None):
    """A dataset of images of one pixel, since splits and partitions look only at the columns."""
    unknown, pixels = (
        np.full(len(labels), -1),
        Path(tempfile.mkdtemp(dir=cache_folder("scratch")), "u8"),
    )
    pixels.write_bytes(bytes(len(labels)))
    return Dataset(
        name="table",
        image_file=ImageFile(pixels, (len(labels), 1, 1, 1)),
        labels=np.array(labels),
        splits=unknown if splits is None else np.array(splits),
        patients=unknown if patients is None else np.array(patients),
        patient_names=[] if patients is None else [f"p{n}" for n in range(max(patients) + 1)],
        digests=np.array(range(len(labels)) if digests is None else digests, np.uint64),
        skipped=[],
        skipped_counts={},
        notes=[],
        clients=unknown if clients is None else clients,
        class_names=[str(number) for number in range(max(*labels, 1) + 1)],
        client_names=[] if clients is None else [f"site {n}" for n in range(max(clients) + 1)],
        fingerprint="",
    )


def save_pictures(folder, names, images=IMAGES, **options):
    for name, image in zip(names, images, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(folder / name, **options)


def names_of(dataset, column):
    names = {"labels": dataset.class_names, "clients": dataset.client_names}[column]
    return [names[position] for position in getattr(dataset, column)]

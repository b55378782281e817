"""Writes a dataset as an npz file that `--dataset` reads back."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lct_tf import files
from lct_tf.data.dataset import Dataset, Splits

_ROWS_AT_ONCE = 1024


def save_npz(path: Path, dataset: Dataset, splits: Splits) -> None:
    images = dataset.image_file.map()
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(key: str, count: int, chunks: Iterable[np.ndarray]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                for number, chunk in enumerate(chunks):
                    if number == 0:
                        header = np.lib.format.header_data_from_array_1_0(chunk)
                        header["shape"] = (count, *chunk.shape[1:])
                        np.lib.format.write_array_header_1_0(member, header)
                    member.write(chunk.tobytes())

        add("class_names", len(dataset.class_names), [np.array(dataset.class_names)])
        by_prefix = {"train": splits.train, "val": splits.validation, "test": splits.test}
        for prefix, rows in by_prefix.items():
            if not len(rows):
                continue
            pieces = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
            add(f"{prefix}_images", len(rows), (images[piece] for piece in pieces))
            add(f"{prefix}_labels", len(rows), [dataset.labels[rows]])
            for kind, names, positions in (
                ("client", dataset.client_names, dataset.clients),
                ("patient", dataset.patient_names, dataset.patients),
            ):
                if names:
                    ids = np.array([*names, ""])[positions[rows]]  # The last is for position -1.
                    add(f"{prefix}_{kind}_ids", len(rows), [ids])

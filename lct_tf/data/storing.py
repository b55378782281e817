"""Writes a source's contents as a dataset folder, a batch at a time."""

import array
import collections
import itertools
import json
import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from lct_tf import files
from lct_tf.data import limits, pixels
from lct_tf.data.blanks import blank_notes
from lct_tf.data.columns import Column, no_labels, number_classes, number_names
from lct_tf.data.dataset import (
    ABOUT_FILE,
    COLUMNS_FILE,
    IMAGES_FILE,
    NAMES_FILE,
    ImageFile,
    digest_of,
    fingerprint_of,
)
from lct_tf.data.depth import depths_to_keep
from lct_tf.data.source import Batch, Contents, Skipped, Source
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

Shape = tuple[int, ...]


def store(
    source: Source, settings: DataSettings, folder: Path, blanks: Collection[Any] = ()
) -> None:
    """Stores a source in `folder`, without the examples whose labels are in `blanks`."""
    contents = source.read()
    labels, splits, clients, patients, groups = columns = [Column() for _ in range(5)]
    bit_depths: set[int] = set()

    def images(names: IO[bytes]) -> Iterator[np.ndarray]:
        count = 0
        for batch in _without(blanks, contents) if blanks else contents.batches:
            count += len(batch.images)
            limits.EXAMPLES.check(count, source.name)
            for column, values in zip(columns, (*batch[1:5], batch.group), strict=True):
                column.extend(values, len(batch.images))
            bit_depths.update(filter(None, batch.bit_depths))
            if batch.files:
                names.write(json.dumps(batch.files).encode() + b"\n")
            for image in batch.images:
                size = pixels.target_size(image.shape[0], image.shape[1], settings.image_size)
                yield pixels.fit(image, size, settings.max_crop)
        if not count:
            raise InputError(f"{source.name} holds no images that can be used.{_why(contents)}")

    with files.replacing(folder / NAMES_FILE) as names:
        shape, digests = _write_images(folder / IMAGES_FILE, images(names), settings.max_crop)
    if not blanks and (blanks := no_labels(labels.values)):  # This takes all the labels to tell.
        store(source, settings, folder, blanks)
        return
    image_file = ImageFile(folder / IMAGES_FILE, (len(digests), shape[0], shape[1], shape[2]))
    numbers, class_names = number_classes(
        labels, contents.class_names, settings.label_case, contents.notes
    )
    owners, client_names, _ = number_names(clients, notes=contents.notes)
    persons, patient_names, _ = number_names(patients)
    if len(patient_names) == 1:
        contents.notes.append("All patient ids are the same, so they are not used.")
        persons[:], patient_names = -1, []
    by_row = splits.numbered(int)
    arrays = {"labels": numbers, "splits": by_row, "clients": owners, "patients": persons}
    for column, lacking in (
        ("patients", "have no patient, and are split one by one"),
        ("splits", "have no split, and are for training unless their patient has one"),
    ):
        if 0 < (count := np.sum(arrays[column] < 0)) < len(numbers):
            contents.notes.append(f"{count:,} of {len(numbers):,} images {lacking}.")
    cells, group_names, _ = number_names(groups)
    if settings.group_column and not group_names:
        raise InputError(
            f"--group_column={settings.group_column} needs a sheet of labels, given as --labels, "
            "with values in that column. The names of patients or files would get into the report."
        )
    files.write_arrays(folder / COLUMNS_FILE, arrays | {"digests": digests, "groups": cells})
    knows_patients = persons.min() >= 0 and "own ids" in contents.sources.get("patient", "")
    about = {
        "name": source.name,
        "shape": image_file.shape,
        "class_names": class_names,
        "client_names": client_names,
        "patient_names": patient_names,
        "group_names": group_names,
        "skipped": [(file, f"{why} {detail}".strip()) for file, why, detail in contents.skipped],
        "skipped_counts": collections.Counter(each.reason for each in contents.skipped),
        "notes": contents.notes,
        "suspected_groups": [] if knows_patients else contents.suspected,
        "sources": contents.sources,
        "bit_depths": depths_to_keep(bit_depths, settings.bit_depths),
        "warnings": blank_notes(image_file.map(), image_file.names()),
        "fingerprint": fingerprint_of(image_file, class_names, arrays),
    }
    files.write_json(folder / ABOUT_FILE, about, indent=None)


def _without(blanks: Collection[Any], contents: Contents) -> Iterator[Batch]:
    """Yields the batches of an array source without the examples whose labels are blank."""
    numbers = itertools.count(1)
    for batch in contents.batches:
        labels = np.broadcast_to(batch.label, len(batch.images))
        is_kept = ~np.isin(labels, list(blanks))
        dropped = [number for kept, number in zip(is_kept, numbers, strict=False) if not kept]
        contents.skipped.extend(Skipped(f"image {number}", "no label") for number in dropped)
        yield Batch._make(
            list(itertools.compress(column, is_kept)) if isinstance(column, np.ndarray) else column
            for column in batch._replace(images=np.asarray(batch.images), label=labels)
        )


def _write_images(
    path: Path, images: Iterable[np.ndarray], max_crop: float
) -> tuple[Shape, np.ndarray]:
    """Writes the images, and returns their shape and digests. Mixed shapes take two passes."""
    digests = array.array("Q")
    runs: list[tuple[Shape, int]] = []
    with files.replacing(path) as file:
        for shape, alike in itertools.groupby(images, np.shape):
            count = 0
            for image in alike:
                file.write(image.tobytes())
                digests.append(digest_of(image))
                count += 1
            runs.append((shape, count))
    if len(runs) > 1:
        return _write_images(path, _unified(path, runs, max_crop), max_crop)
    return runs[0][0], np.frombuffer(digests, np.uint64)


def _unified(path: Path, runs: list[tuple[Shape, int]], max_crop: float) -> Iterator[np.ndarray]:
    sizes = {(shape[0], shape[1]) for shape, _ in runs}
    size = sizes.pop() if len(sizes) == 1 else (pixels.DEFAULT_SIDE, pixels.DEFAULT_SIDE)
    has_colour = any(shape[2] == 3 for shape, _ in runs)
    with path.open("rb") as file:
        for shape, count in runs:
            for _ in range(count):
                image = np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
                fitted = pixels.fit(image, size, max_crop)
                yield pixels.to_rgb(fitted) if has_colour else fitted


def _why(contents: Contents) -> str:
    if not contents.skipped:
        return ""
    file, *reason = contents.skipped[0]
    return f" {len(contents.skipped):,} were skipped, such as {file!r}: {' '.join(reason).strip()}."

"""A folder of image files."""

import os
from collections.abc import Iterator
from pathlib import Path

from lct_tf.data.pictures.batches import decoded_batches
from lct_tf.data.pictures.folders import pictures_by_folder
from lct_tf.data.pictures.label_sheet import pictures_by_sheet
from lct_tf.data.pictures.listing import walk
from lct_tf.data.source import Contents, FirstRelease, Skipped, Source, version_of
from lct_tf.settings import DataSettings


def source(folder: Path, settings: DataSettings, release: FirstRelease | None = None) -> Source:
    root = str(folder)
    count = 0

    def paths() -> Iterator[str]:
        nonlocal count
        for inner, names in walk(root):
            count += len(names)
            prefix = os.path.join(root, *inner, "")
            yield from (prefix + name for name in sorted(names))
        yield settings.labels or ""

    def read() -> Contents:
        skipped: list[Skipped] = []
        notes: list[str] = []
        if settings.labels:
            pictures = pictures_by_sheet(root, settings, skipped, notes)
        else:
            pictures = pictures_by_folder(root, settings.layout, skipped, notes)
        if release:
            left_out = set(release.left_out)
            pictures = (picture for picture in pictures if picture.file not in left_out)
        batches = decoded_batches(root, pictures, count, settings, skipped, notes)
        return Contents(batches, None, skipped, notes)

    return Source(folder.name, version_of(paths()), read)

"""A folder of image files."""

import os
from collections.abc import Iterator

from lct_tf.data.pictures.batches import decoded_batches
from lct_tf.data.pictures.discovery import sheets_in
from lct_tf.data.pictures.labelling import label
from lct_tf.data.pictures.listing import Listing, Picture, prefix_of
from lct_tf.data.source import Contents, FirstRelease, Skipped, Source, version_of
from lct_tf.settings import DataSettings


def source(listing: Listing, settings: DataSettings, release: FirstRelease | None = None) -> Source:
    root = listing.root

    def paths() -> Iterator[str]:
        yield from _image_paths(listing)
        sheets = [settings.labels] if settings.labels else sheets_in(listing)
        yield from (os.path.join(root, sheet) for sheet in sheets)

    def read() -> Contents:
        labelled = label(listing, settings, first_release=release is not None)
        pictures, skipped, notes = labelled.pictures, labelled.skipped, labelled.notes
        if release:
            left_out = set(release.left_out)
            pictures = (picture for picture in pictures if picture.file not in left_out)
        batches = decoded_batches(root, pictures, len(listing), settings, skipped, notes)
        return Contents(batches, None, skipped, notes)

    return Source(os.path.basename(root), version_of(paths()), read)


def without_labels(listing: Listing, settings: DataSettings) -> Source:
    """Takes every image below the folder, all as one class."""

    def read() -> Contents:
        pictures = (
            Picture(prefix_of(folder) + name, "unlabelled")
            for folder, names in listing.images.items()
            for name in sorted(names)
        )
        skipped: list[Skipped] = []
        batches = decoded_batches(listing.root, pictures, len(listing), settings, skipped, [])
        return Contents(batches, None, skipped, [])

    return Source(os.path.basename(listing.root), version_of(_image_paths(listing)), read)


def _image_paths(listing: Listing) -> Iterator[str]:
    for folder, names in listing.images.items():
        prefix = os.path.join(listing.root, *folder, "")
        yield from (prefix + name for name in sorted(names))

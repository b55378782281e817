"""A folder of image files."""

import os
from collections.abc import Callable, Iterator

from lct_tf.data.pictures import labelling
from lct_tf.data.pictures.batches import contents_of
from lct_tf.data.pictures.discovery import given_paths, sheets_in
from lct_tf.data.pictures.listing import Listing
from lct_tf.data.source import Contents, Source, version_of
from lct_tf.data.table import Table, checked
from lct_tf.settings import DataSettings

TableOf = Callable[[Listing, DataSettings], Table]


def source(
    listing: Listing, settings: DataSettings, table_of: TableOf = labelling.table_of
) -> Source:
    root = listing.root

    def paths() -> Iterator[str]:
        for folder, names in listing.images.items():
            prefix = os.path.join(root, *folder, "")
            yield from (prefix + name for name in sorted(names))
        sheets = *given_paths(settings.labels, root), *sheets_in(listing)
        yield from (os.path.join(root, sheet) for sheet in sheets)

    def read() -> Contents:
        table = checked(lambda each: table_of(listing, each), settings)
        return contents_of(table, (f"{root}/{file}" for file in table.files), settings)

    return Source(os.path.basename(root), version_of(paths()), read)

"""Spreadsheets that lie among the images, where --labels names none."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Sequence

from lct_tf.data.pictures.cells import split_of_file
from lct_tf.data.pictures.header import ROBOFLOW_SHEET, cell_at, listed
from lct_tf.data.pictures.listing import SHEET_SUFFIXES, Listing, Picture, folder_of, prefix_of
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.table import NoTableError, Table, open_table
from lct_tf.data.source import Split
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_STANDARD_NAMES = (ROBOFLOW_SHEET, "metadata.csv", "metadata.jsonl")


def sheets_in(listing: Listing) -> list[str]:
    """Lists the files that may hold labels: by their standard names, else any near the root."""
    if standard := [file for file in listing.tables if os.path.basename(file) in _STANDARD_NAMES]:
        return standard
    return [
        file
        for file in listing.tables
        if len(folder_of(file)) <= 2
        and "submission" not in file.lower()
        and not os.path.basename(file).startswith("~$")  # Excel's lock.
        and (file.lower().endswith(SHEET_SUFFIXES) or _is_split_list(file, listing))
    ]


def belong_together(sheets: Sequence[str]) -> bool:
    """Tells whether these are one sheet, one for each split, or one for each folder."""
    names = {os.path.basename(file) for file in sheets}
    splits = set(map(split_of_file, sheets))
    return len(names) == 1 or (bool(sheets) and len(splits - {None}) == len(sheets))


def open_tables(
    root: str, files: Sequence[str], sheets: Sequence[str], settings: DataSettings, notes: list[str]
) -> list[Table]:
    """Opens each sheet over the images below it. A test sheet may lack labels."""
    below = collections.defaultdict(list)
    homes = set(map(folder_of, sheets))
    for file in files:
        folder = folder_of(file)
        for home in homes.intersection(folder[:level] for level in range(len(folder) + 1)):
            below[home].append(file.removeprefix(prefix_of(home)))
    tables: list[Table] = []
    for sheet in sorted(sheets, key=lambda file: split_of_file(file) == Split.TEST):
        home, split = folder_of(sheet), split_of_file(sheet)
        may_lack_labels = split == Split.TEST and bool(tables)
        own = dataclasses.replace(settings, labels=os.path.join(root, sheet))
        try:
            table = open_table(FileIndex(below.get(home, files)), own, notes)
            if tables and _label_heading(table) != _label_heading(tables[0]):
                raise NoTableError(
                    f"{tables[0].path} and {table.path} head their labels differently."
                )
        except InputError as error:
            if not may_lack_labels:
                raise
            notes.append(f"{sheet} gives no labels, and is not used: {error}")
            continue
        prefix = prefix_of(home) if home in below else ""
        name = split.name.lower() if split is not None and len(sheets) > 1 else ""
        tables.append(dataclasses.replace(table, prefix=prefix, split=name))
    return tables


def contradict(by_folder: Iterable[Picture], by_sheet: Iterable[Picture]) -> bool:
    """Tells whether neither labelling is a renaming or a refinement of the other."""
    labels = {picture.file: picture.label for picture in by_sheet}
    pairs = collections.Counter((p.label, labels[p.file]) for p in by_folder if p.file in labels)
    for side in 0, 1:
        commonest = {pair[side]: count for pair, count in reversed(pairs.most_common())}
        if sum(commonest.values()) >= 0.9 * pairs.total():
            return False
    return True


def unused_note(sheets: Sequence[str]) -> str:
    return (
        f"The folders give the classes. Any labels, patients or splits in {listed([*sheets[:4]])} "
        "are not used; --labels reads a sheet that has a column of labels."
    )


def note_other_sheets(listing: Listing, given: str, notes: list[str]) -> None:
    """Points at sheets that --labels leaves aside, and whose names promise splits or patients."""
    others = [
        file
        for file in sheets_in(listing)
        if re.search("meta|split", file.lower()) or split_of_file(file) is not None
        if os.path.join(listing.root, file) != given
    ]
    if others:
        notes.append(
            f"Any labels, patients or splits in {listed(others[:4])} are not used. Copy them into "
            f"{os.path.basename(given)}, or leave out --labels to read one sheet for each split."
        )


def _is_split_list(file: str, listing: Listing) -> bool:
    """A text file such as test_1.txt among images is more likely one image's caption."""
    name = os.path.basename(file).lower()
    is_numbered = any(map(str.isdigit, name)) and folder_of(file) in listing.images
    is_named = split_of_file(name) is not None or "split" in name
    return name.endswith(".txt") and is_named and not is_numbered


def _label_heading(table: Table) -> str:
    return cell_at(table.header.headings, table.header.columns.get("label")).casefold()

"""Labelling the images of a folder: by the given sheet, by sheets that lie there, or by folders."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterable

from lct_tf.data import limits
from lct_tf.data.pictures import discovery, masks
from lct_tf.data.pictures.folders import pictures_by_folder
from lct_tf.data.pictures.groups import with_groups
from lct_tf.data.pictures.header import cell_at, headed, listed
from lct_tf.data.pictures.label_sheet import pictures_by_sheets
from lct_tf.data.pictures.listing import Listing, Picture
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.split_columns import with_splits
from lct_tf.data.pictures.table import NoTableError, Table, open_table
from lct_tf.data.source import Revised, Skipped, Suspected
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_SHEETS_COMPARED = 5


@dataclasses.dataclass
class Labelled:
    pictures: Iterable[Picture] = ()
    skipped: list[Skipped] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


def label(listing: Listing, settings: DataSettings, first_release: bool) -> Labelled:
    limits.EXAMPLES.check(len(listing), listing.root)
    skipped: list[Skipped] = []
    notes: list[str] = []
    if not first_release:
        listing = masks.without_masks(listing, skipped, notes)
    if settings.labels:
        files = list(listing.files())
        index = FileIndex(files, reads_urls=not first_release)
        table = open_table(index, settings, notes, first_release)
        result = _by_tables(files, [table], settings, first_release)
        discovery.note_other_sheets(listing, settings.labels, result.notes)
    elif settings.layout or first_release:
        result = _by_folders(listing, settings, first_release)
    else:
        result = _by_what_is_there(listing, settings)
    return Labelled(result.pictures, skipped + result.skipped, notes + result.notes)


def _by_what_is_there(listing: Listing, settings: DataSettings) -> Labelled:
    sheets = discovery.sheets_in(listing)
    if not sheets:
        return _by_folders(listing, settings)
    together = discovery.belong_together(sheets)
    try:
        by_folder = pictures_by_folder(listing, None, [], [])
    except InputError as error:
        if together:
            with contextlib.suppress(NoTableError):
                return _by_found_sheets(listing, sheets, settings)
        raise InputError(f"{error} It holds {listed(sheets)}.") from None

    note, unused = discovery.unused_note(sheets), list[str]()
    is_one_class = len({shared.label for shared, _ in by_folder.folders}) < 2
    for some in [sheets] if together else [[each] for each in sheets[:_SHEETS_COMPARED]]:
        try:
            by_sheet = _by_found_sheets(listing, some, settings, must_name_labels=True)
        except InputError:
            continue  # Most sheets beside class folders are about something else.
        pictures = by_sheet.pictures = list(by_sheet.pictures)
        has_classes = len({picture.label for picture in pictures}) > 1
        if together and (settings.label_column or (is_one_class and has_classes)):
            return by_sheet
        if discovery.contradict(by_folder, pictures):
            raise InputError(
                f"In {listing.root}, the folders and {some[0]} give different labels. Give "
                f"--labels={some[0]} to use the sheet, or --layout to use the folders, as in "
                "--layout=class."
            )
        if len(some) == 1 and any(picture.patient for picture in pictures):
            note = (
                f"{some[0]} names patients or other groups, and is not used, so scores may be too "
                f"high. --labels={some[0]} keeps each in one split."
            )
        has_ids = any(isinstance(each, Suspected) for each in by_sheet.notes)
        if len(some) == 1 and (has_ids or any(picture.patient for picture in pictures)):
            unused.append(Suspected(f"--labels={shlex.quote(some[0])}   if it names the patients"))
    result = _by_folders(listing, settings)
    is_settled = settings.patient_column or settings.patient_pattern
    result.notes += [note] if is_settled else [note, *unused]
    return result


def _by_folders(listing: Listing, settings: DataSettings, first_release: bool = False) -> Labelled:
    result = Labelled()
    result.pictures = pictures_by_folder(
        listing, settings.layout, result.skipped, result.notes, first_release
    )
    if not first_release:
        masks.note_twins(listing, result.notes)
        result.pictures, _ = with_groups(result.pictures, {}, settings, result.notes)
    return result


def _by_found_sheets(
    listing: Listing, sheets: list[str], settings: DataSettings, must_name_labels: bool = False
) -> Labelled:
    notes: list[str] = [Revised(f"The labels are read from {listed(sheets)}.")]
    files = list(listing.files())
    tables = discovery.open_tables(listing.root, files, sheets, settings, notes)
    header = tables[0].header
    if must_name_labels and not (header.one_hot or headed("label", header.headings, settings)):
        raise NoTableError(f"{sheets[0]} has no column headed as labels.")
    result = _by_tables(files, tables, settings)
    result.notes[:0] = notes
    return result


def _by_tables(
    files: list[str], tables: list[Table], settings: DataSettings, first_release: bool = False
) -> Labelled:
    result, header = Labelled(), tables[0].header
    pictures, spare = pictures_by_sheets(
        files, tables, settings.layout, result.skipped, result.notes, first_release
    )
    split_heading = group_heading = ""
    if not first_release and not settings.split_column and "split" not in header.columns:
        pictures, split_heading = with_splits(pictures, spare, result.notes)
    result.pictures = pictures
    if not first_release:
        result.pictures, group_heading = with_groups(pictures, spare, settings, result.notes)
    subgroups = cell_at(header.headings, tables[0].group_column)
    result.notes.insert(0, header.describe([split_heading, group_heading, subgroups]))
    return result

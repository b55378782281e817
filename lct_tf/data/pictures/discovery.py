"""Finds the sheets that speak of a folder's images."""

import collections
import contextlib
import os
import re
from collections.abc import Iterator

from lct_tf.data.pictures import header
from lct_tf.data.pictures.cells import NONE, family_of, split_of_file
from lct_tf.data.pictures.listing import (
    SHEET_SUFFIXES,
    Listing,
    folder_of,
    prefix_of,
    without_extension,
)
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.rows import SPLIT_FILE, NoTableError
from lct_tf.data.pictures.sheet import Sheet, read_sheet
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

_AT_ANY_DEPTH = "_classes.csv", "metadata.csv", "metadata.jsonl", "labels.csv"
_ABOUT_OTHER_THINGS = re.compile(
    r"(?i)~\$.*|.*(submission|predictions|licen[cs]e|readme|credits|attribution|sums?\.).*"
)
_MOST_IN_A_FOLDER = 40  # With more sheets, there is one for each image.


def given_paths(labels: str | None, root: str) -> list[str]:
    """--labels may name several sheets, with commas between them."""
    if not labels or labels == NONE:
        return []
    return [labels] if os.path.isfile(os.path.join(root, labels)) else labels.split(",")


def sheets_in(listing: Listing) -> list[str]:
    """Lists the files that may hold labels, splits or ids: near the root, or by a usual name."""
    counts = collections.Counter(map(folder_of, listing.tables))
    found = []
    for file in listing.tables:
        folder, name = folder_of(file), os.path.basename(file)
        is_near = len(folder) <= 2 or name in _AT_ANY_DEPTH or split_of_file(name)
        is_sheet = name.lower().endswith(SHEET_SUFFIXES) or counts[folder] <= _MOST_IN_A_FOLDER
        stem = os.path.splitext(name)[0]
        if is_near and is_sheet and not _ABOUT_OTHER_THINGS.fullmatch(name):
            is_caption = any(without_extension(n) == stem for n in listing.images.get(folder, ()))
            found += [file] * (not is_caption and not name.lower().endswith((".npz", ".parquet")))
    return found


def open_sheets(listing: Listing, settings: DataSettings) -> list[Sheet]:
    """Reads those of --labels, or else all that name images."""
    names = given_paths(settings.labels, listing.root)
    others = [] if settings.labels == NONE else sheets_in(listing)
    if not (names or others):
        return []
    indexes = _Indexes(listing)
    names = [name.removeprefix(f"{listing.root}/") for name in names]
    given = [_read(name, indexes, settings, has_home=len(names) > 1) for name in names]
    others = [name for name in others if name not in names]
    found = (
        _extras(given, others, indexes, settings) if given else _found(others, indexes, settings)
    )
    if sheets := [*given, *found]:
        headings = [heading for sheet in sheets for heading in sheet.headings]
        header.check_flags(headings, sheets[0].name, settings)
    splits = [split_of_file(sheet.title) for sheet in sheets]
    for sheet, split in zip(sheets, splits, strict=True):
        is_a_part = split != "train" and sheet not in given and len(sheet.files) < len(listing)
        if len(set(splits) - {""}) > 1 or is_a_part:
            sheet.fill("split", [split] * len(sheet.files), "the name")
    return sheets


class _Indexes(dict[tuple[str, ...], FileIndex]):
    """The index of the images below each folder, or of all where it has none."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    def __missing__(self, home: tuple[str, ...]) -> FileIndex:
        below = {f: names for f, names in self.listing.images.items() if f[: len(home)] == home}
        files = list(Listing("", below, []).files())
        self[home] = FileIndex(files, prefix_of(home)) if files else self[()]
        return self[home]


def _read(name: str, indexes: _Indexes, settings: DataSettings, has_home: bool = True) -> Sheet:
    path = os.path.join(indexes.listing.root, name)
    index = indexes[folder_of(name) if has_home else ()]
    if os.path.exists(name) and not os.path.samefile(name, path):  # --labels would find that one.
        name = path
    try:
        return read_sheet(path, name, index, settings)
    except NoTableError:
        if name.lower().endswith(SHEET_SUFFIXES) and (by_folder := index.of_folders()):
            with contextlib.suppress(NoTableError):
                return read_sheet(path, name, by_folder, settings)
        raise


def _found(names: list[str], indexes: _Indexes, settings: DataSettings) -> Iterator[Sheet]:
    for name in names:
        try:
            sheet = _read(name, indexes, settings)
        except InputError as error:
            is_sheet = name.lower().endswith(SHEET_SUFFIXES) or split_of_file(name)
            if SPLIT_FILE.search(name) or (is_sheet and not isinstance(error, NoTableError)):
                question = error if isinstance(error, Question) else Question(str(error), [])
                none = Reading({"labels": NONE}, "no sheet among the images counts")
                raise Question(question.cause, [*question.readings, none]) from None
        else:
            # A table of lct predict has answers, and no labels.
            yield from [sheet] * (bool(sheet.files) and "unsure" not in sheet.headings)


def _extras(
    given: list[Sheet], names: list[str], indexes: _Indexes, settings: DataSettings
) -> Iterator[Sheet]:
    """Gives the test sheet of a given training sheet, and others for the columns that it lacks."""
    lacking = [
        role
        for role in ("split", "patient")
        if not any(header.headed(role, s.headings, settings) or role in s.columns for s in given)
    ]
    splits = {split_of_file(os.path.basename(sheet.name)) for sheet in given} - {""}
    families = {family_of(sheet.name) for sheet in given if splits == {"train"}}
    for name in names if lacking else ():
        with contextlib.suppress(InputError):
            sheet = _read(name, indexes, settings)
            sheet.is_extra = family_of(name) not in families
            if sheet.is_extra:
                if split_of_file(name) and (splits or "split" not in lacking):
                    continue
                sheet.columns = {role: sheet[role] for role in lacking if role in sheet.columns}
            yield from [sheet] * bool(sheet.files)

"""Finds the sheets that speak of a folder's images."""

import collections
import contextlib
import functools
import os
import re
from collections.abc import Iterator

from lct_tf.data.pictures import header
from lct_tf.data.pictures.cells import BY_FILE, NONE, family_of, split_of_file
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
_FEW_LINES = 4  # As many short lines may be a note of the splits' sizes.
_REPORT = re.compile(
    "(?i)(?<![a-z])(summar|stat|count|report|log|history|result|metric|score|loss|config|param|arg)"
)
_MARKED_UP = re.compile('"imagePath"|<object>')  # As LabelMe and Pascal VOC write for each image.
_WORD = re.compile(r"""[^\s"'<>,;|/\\=?]+""")
_NO_SHEETS = Reading(
    {"labels": NONE},
    "no sheet counts (`lct data --labels=none --save_sheet=FILE` writes a table to mend by hand)",
)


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
    # Lists of splits may name the ids that other sheets give.
    others.sort(key=_is_about_splits)
    indexes = _Indexes(listing)
    names = [name.removeprefix(f"{listing.root}/") for name in names]
    given = [_read(name, indexes, settings, has_home=len(names) > 1) for name in names]
    others = [name for name in others if name not in names]
    found = (
        _extras(given, others, indexes, settings) if given else _found(others, indexes, settings)
    )
    if sheets := [*given, *found]:
        headings = [heading for sheet in sheets for heading in sheet.headings]
        headings += [BY_FILE] * (settings.client_column == BY_FILE)
        header.check_flags(headings, sheets[0].name, settings)
    elif not (settings.labels or settings.layout or settings.label_pattern):
        _ask_about_sidecars(listing)
    splits = [split_of_file(sheet.title) for sheet in sheets]
    for sheet, split in zip(sheets, splits, strict=True):
        is_a_part = split != "train" and sheet not in given and len(sheet.files) < len(listing)
        if len(set(splits) - {""}) > 1 or is_a_part:
            sheet.fill("split", [split] * len(sheet.files), "the name")
    return sheets


class _Indexes(dict[tuple[str, ...], FileIndex]):
    """The index of the images below each folder, or below its parent where it has none."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.ids: dict[str, str] = {}  # By file, from the sheets that were read so far.

    def __missing__(self, home: tuple[str, ...]) -> FileIndex:
        below = {f: names for f, names in self.listing.images.items() if f[: len(home)] == home}
        files = list(Listing("", below, []).files())
        self[home] = FileIndex(files, prefix_of(home)) if files or not home else self[home[:-1]]
        return self[home]

    @functools.cached_property
    def names(self) -> set[str]:
        """The images' names, and those of their stems that could not be any word or number."""
        names = {name for each in self.listing.images.values() for name in each}
        return names | {n for n in map(without_extension, names) if re.match(r"(?=.{6}).*\d", n)}

    def noted(self, sheet: Sheet) -> Sheet:
        """Keeps a sheet's patients, or the numbers of a list such as CUB's `7 tern/a.jpg`."""
        others = [cells for cells in sheet.spare.values() if len(sheet.headings) == 2]
        unique = (cells for cells in others if len(set(cells)) == len(cells))
        self.ids |= zip(sheet.files, sheet.columns.get("patient") or next(unique, []), strict=False)
        return sheet


def _read(name: str, indexes: _Indexes, settings: DataSettings, has_home: bool = True) -> Sheet:
    path = os.path.join(indexes.listing.root, name)
    index = indexes[folder_of(name) if has_home else ()]
    if os.path.exists(name) and not os.path.samefile(name, path):  # --labels would find that one.
        name = path
    failure: Sheet | NoTableError
    try:
        if (failure := read_sheet(path, name, index, settings)).files:
            return indexes.noted(failure)
    except NoTableError as error:
        failure = error
    for other in filter(None, _other_joins(path, index, indexes.ids)):
        try:
            if (sheet := read_sheet(path, name, other, settings)).files:
                return indexes.noted(sheet)
        except InputError as error:
            if isinstance(error, Question):
                raise
    if isinstance(failure, NoTableError):
        raise failure
    return failure


def _other_joins(path: str, index: FileIndex, ids: dict[str, str]) -> Iterator[FileIndex | None]:
    if re.search(r"[/\\]", _beginning(path)):
        yield index.by_name()
    if path.lower().endswith(SHEET_SUFFIXES) or _is_about_splits(path):
        yield index.of_folders()
    if _is_about_splits(path):
        yield index.of_ids(ids)


def _is_about_splits(file: str) -> bool:
    name = os.path.basename(file)
    return bool(split_of_file(name) or SPLIT_FILE.search(name)) and not _REPORT.search(name)


def _beginning(path: str) -> str:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read(2**20).replace("\0", "")
    return ""


def _found(names: list[str], indexes: _Indexes, settings: DataSettings) -> list[Sheet]:
    """Asks about a file that cannot be used, unless it can be ruled out."""
    sheets, errors = [], dict[str, InputError]()
    for name in names:
        try:
            sheet = _read(name, indexes, settings)
        except InputError as error:
            errors[name] = error
        else:
            if not sheet.files:
                errors[name] = NoTableError(f"No row of {name} can be joined to an image.")
            elif "unsure" not in sheet.headings:  # A table of lct predict has answers, not labels.
                sheets.append(sheet)
    used = [sheet.name for sheet in sheets]
    for name, failure in errors.items():
        if _may_count(name, failure, used, indexes):
            question = failure if isinstance(failure, Question) else Question(str(failure), [])
            rest = Reading({"labels": ",".join(used)}, f"{name} does not count")
            readings = question.readings or [rest] * any("label" in s.columns for s in sheets)
            raise Question(question.cause, [*readings, _NO_SHEETS])
    return sheets


def _may_count(name: str, error: InputError, used: list[str], indexes: _Indexes) -> bool:
    is_sheet = (
        name.lower().endswith(SHEET_SUFFIXES) or split_of_file(name) or _is_about_splits(name)
    )
    if is_sheet and not isinstance(error, NoTableError):
        return True
    if isinstance(error, NoTableError) and family_of(name) in map(family_of, used):
        return False  # Such as test.csv beside train.csv, where the test images are absent.
    text = _beginning(os.path.join(indexes.listing.root, name))
    is_list = sum(0 < len(line.split()) <= 4 for line in text.splitlines()) > _FEW_LINES
    if _is_about_splits(name) and (is_list or name.lower().endswith((".mat", ".xlsx", ".json"))):
        return True
    named = indexes.names.intersection(_WORD.findall(text))
    return len(named) > max(2, min(len(indexes.listing) / 10, 100))


def _ask_about_sidecars(listing: Listing) -> None:
    """Asks where each image has a file of annotations, and the first does not name its folder."""
    files = [file for file in listing.tables if file.endswith((".json", ".xml"))]
    for file in files[:_MOST_IN_A_FOLDER]:
        stem = os.path.splitext(os.path.basename(file))[0]
        if stem in map(without_extension, listing.images.get(folder_of(file), ())):
            text = _beginning(os.path.join(listing.root, file))
            named = (f'(?i)[">]{re.escape(n)}("(?!: false)|</name)' for n in folder_of(file))
            if _MARKED_UP.search(text) and not any(re.search(each, text) for each in named):
                cause = (
                    f"Files such as {file} may hold labels, and are not read. Put those in a sheet."
                )
                raise Question(cause, [_NO_SHEETS])
            return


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

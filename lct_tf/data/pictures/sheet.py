"""Reads one spreadsheet, list or export as a table of the images that it names."""

import collections
import dataclasses
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lct_tf.data.columns import case_question
from lct_tf.data.names import folded
from lct_tf.data.pictures import header, rows
from lct_tf.data.pictures.cells import split_of_file
from lct_tf.data.pictures.locating import Place, cell_at, locate
from lct_tf.data.pictures.matching import FileIndex, closeness
from lct_tf.data.pictures.rows import NoTableError
from lct_tf.data.source import Skipped
from lct_tf.data.table import HEADINGS, Table
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

# Without a header, a file's name may say what its second column holds.
_NAMED = {"split": rows.SPLIT_FILE, "identity": re.compile("(?i)identit|(patient|subject).?id")}


@dataclasses.dataclass(eq=False)
class Sheet(Table):
    name: str = ""  # From the dataset's root, if it lies below that.
    headings: Sequence[str] = ()
    is_extra: bool = False  # It only adds splits or patients to those of --labels.
    guessed_by: str = ""  # The heading of a column of labels that nothing marks as such.
    problems: dict[str, Skipped] = dataclasses.field(default_factory=dict)  # Of unlabelled files.

    @property
    def is_whole(self) -> bool:
        """Tells whether it has the headings of --save_sheet, and so leaves nothing to infer."""
        return tuple(self.headings[: len(HEADINGS)]) == HEADINGS

    @property
    def title(self) -> str:
        return os.path.basename(self.name) if os.path.isabs(self.name) else self.name

    def guess_labels(self) -> bool:
        """Tells whether it has labels, if need be in columns that are not headed so."""
        if "label" in self.columns:
            return True
        filled = {heading: cells for heading, cells in self.spare.items() if any(cells)}
        if len(filled) == 1 and not self.name.endswith("_classes.csv"):  # That is Roboflow's.
            [(self.guessed_by, cells)] = filled.items()
            self.fill("label", header.cleaned_labels(cells), f"the column {self.guessed_by!r}")
        elif labels := header.one_hot_labels(filled):
            self.guessed_by = "classes"
            self.fill("label", labels, "the columns of 0 and 1")
        return "label" in self.columns


def read_sheet(path: str, name: str, index: FileIndex, settings: DataSettings) -> Sheet:
    sheet = Sheet([], name=name)
    place, lines = _open(path, index, settings, sheet.notes)
    if len(place.headings) == 2 and not place.header:
        other = 1 - place.file_column
        named = (n for n in _NAMED if _NAMED[n].search(os.path.basename(name)))
        if place.headings[other] not in (settings.label_column, settings.patient_column):
            place.headings[other] = next(named, place.headings[other])
    sheet.headings, file_heading = place.headings, place.headings[place.file_column]
    numbers: list[int] = []
    sheet.spare = {heading: [] for heading in place.headings if heading}
    for number, cells in lines:
        numbers.append(number)
        for column, heading in enumerate(place.headings):
            if heading:
                sheet.spare[heading].append(sys.intern(cell_at(cells, column)))
    sheet.files = sheet.spare[file_heading]
    if not (index.folders and header.headed("patient", [file_heading], settings)):
        del sheet.spare[file_heading]
    if sheet.is_whole:
        _take_as_written(sheet, settings)
    header.with_roles(sheet, name, settings)
    _join(sheet, numbers, index, path)
    return sheet


def _take_as_written(sheet: Sheet, settings: DataSettings) -> None:
    """In a sheet of --save_sheet, even `NA` is a class or a patient, and `Aa` may not be `aa`."""
    for role in "label", "patient":
        if role in sheet.spare and not getattr(settings, f"{role}_column"):
            sheet.fill(role, sheet.spare.pop(role), f"the column {role!r}")
    labels = sorted(set(sheet["label"]), key=lambda label: (folded(label), label))
    for one, other in itertools.pairwise(labels):
        if folded(one) == folded(other) and not settings.label_case:
            raise case_question(one, other)


def _open(
    path: str, index: FileIndex, settings: DataSettings, notes: list[str]
) -> tuple[Place, Iterator[tuple[int, list[str]]]]:
    worksheets = rows.worksheets(Path(path), settings.encoding, index.find, notes)
    if settings.sheet and settings.sheet not in worksheets:
        raise NoTableError(f"--sheet={settings.sheet}, but {path} has {list(worksheets)}.")
    titles = [settings.sheet] if settings.sheet else list(worksheets)
    found = {t: place for t in titles if (place := locate(worksheets[t], index, path, settings))}
    if len(found) > 1:
        readings = [Reading({"sheet": title}, f"{title!r} has the labels") for title in found]
        raise Question(f"{path} has tables on several worksheets.", readings)
    if not found:
        wanted = f"called {settings.file_column!r}" if settings.file_column else "of file names"
        raise NoTableError(
            f"{path} has no column {wanted} with a column of labels beside it. "
            "Head them `file` and `label`, or give --file_column and --label_column."
        )
    [(title, place)] = found.items()

    def lines() -> Iterator[tuple[int, list[str]]]:
        for number, cells, width in place.rows():
            if number <= place.last_row or cells == place.header:  # Joined sheets repeat it.
                continue
            # In a workbook, cells cannot slip.
            if len(cells) > place.width and width > len(place.headings) and not title:
                raise InputError(
                    f"{path}, row {number}: {len(cells)} cells under {place.width} headings. "
                    "Head every column, and put quotes around a cell that holds the separator."
                )
            yield number, cells

    return place, lines()


def _join(sheet: Sheet, numbers: list[int], index: FileIndex, path: str) -> None:
    """Replaces the sheet's rows by one for each file that they name."""
    claims = collections.defaultdict(list)
    named, own_split = [index.path_in(n) for n in sheet.files], split_of_file(Path(path).name)
    hints = zip(*(sheet[role] for role in HEADINGS[1:]), strict=True)
    for row, (cell, hint) in enumerate(zip(named, hints, strict=True)):
        found = index.find(cell, hint)
        if len(found) > 1 and own_split:  # In train.csv, 1 is train/1.png.
            found = index.find(cell, [*hint, own_split]) or found
        if len(found) > 1:
            raise InputError(
                f"{path}, row {numbers[row]}: {cell!r} could be {found[0]!r} or {found[1]!r}. "
                "Write its folder and extension too."
            )
        claims[found[0] if found else ""].append(row)
    unclaimed, chosen, labels = claims.pop("", []), {}, sheet["label"]
    for file, own in claims.items():
        if len(own) > 1:  # A row for 01.png does not speak for 1.png if that has one of its own.
            best = max(closeness(named[row], file) for row in own)
            unclaimed += (row for row in own if closeness(named[row], file) < best)
            own = [row for row in own if closeness(named[row], file) == best]
        own = [row for row in own if labels[row]] or own
        problem = _conflict(sheet, own, numbers) if len(own) > 1 else None
        if not problem and "label" in sheet.columns and not labels[own[0]]:
            problem = "no label", f"in row {numbers[own[0]]}"
        for each in index.files_of(file):
            chosen[each] = own[0]
            sheet.problems |= {each: Skipped(each, *problem)} if problem else {}
    sheet.skipped = [Skipped(named[n], "no such image", f"for row {numbers[n]}") for n in unclaimed]
    sheet.files = list(chosen)
    for columns in sheet.columns, sheet.spare:
        columns |= {name: [cells[n] for n in chosen.values()] for name, cells in columns.items()}


def _conflict(sheet: Sheet, own: list[int], numbers: list[int]) -> tuple[str, str] | None:
    columns: Mapping[str, list[str]] = sheet.columns
    if "label" not in columns and len(sheet.spare) == 1:  # That column will be taken for labels.
        columns = {"label": next(iter(sheet.spare.values())), **columns}
    for first, other in itertools.pairwise(own):
        for role, cells in columns.items():
            if role != "group" and folded(cells[first]) != folded(cells[other]):
                where = f"in rows {numbers[first]} and {numbers[other]}"
                return f"two {role}s", f"{where}: {cells[first]!r} and {cells[other]!r}"
    return None

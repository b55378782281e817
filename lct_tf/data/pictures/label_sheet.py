"""Labels, clients, patients and splits from a spreadsheet, joined to the files by name."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lct_tf.data import limits
from lct_tf.data.names import folded, natural_order
from lct_tf.data.pictures import folders, sheets
from lct_tf.data.pictures.header import NO_COLUMN, Header, cell_at, locate_table, read_header
from lct_tf.data.pictures.listing import Picture, walk
from lct_tf.data.pictures.matching import FileIndex, closeness
from lct_tf.data.source import SPLIT_NAMES, Skipped, Split
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_ROWS_INSPECTED = 300
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "#ref!", "#value!", "#name?"}


class _Entry(NamedTuple):
    """One row of the sheet."""

    row: int
    file: str
    label: str
    split: Split
    client: str
    patient: str


def pictures_by_sheet(
    root: str, settings: DataSettings, skipped: list[Skipped], notes: list[str]
) -> Iterator[Picture]:
    """In the order of the files' names, so that the order of the rows changes nothing."""
    files = [
        "/".join([*folder, name])
        for folder, names in walk(root)
        for name in sorted(names, key=natural_order)
    ]
    limits.EXAMPLES.check(len(files), root)
    index = FileIndex(files)
    rows, header = _table(index, settings)
    notes.append(_describe(header))

    claims: dict[str, list[_Entry]] = {}
    for entry in _entries(rows, header, str(settings.labels)):
        found = index.find(
            entry.file, [entry.label, entry.client, entry.patient, *_words(entry.split)]
        )
        if len(found) > 1:
            raise InputError(
                f"{settings.labels}, row {entry.row}: {entry.file!r} could be {found[0]!r} or "
                f"{found[1]!r}. Write its folder and extension too."
            )
        if found:
            claims.setdefault(found[0], []).append(entry)
        else:
            skipped.append(_without_file(entry))

    roles = folders.parse_layout(settings.layout) if settings.layout else []
    depth = folders.split_level({tuple(file.split("/")[:-1]) for file in claims})
    for file in files:
        entries = _closest(claims.get(file, []), file, skipped)
        if problem := _problem(entries):
            skipped.append(Skipped(file, problem))
            continue
        entry = next(each for each in entries if each.label)
        split, levels = folders.split_off(tuple(file.split("/")[:-1]), depth)
        facts = dict(zip(roles, levels, strict=False))
        if "split" in header.columns or settings.split_column == NO_COLUMN:
            split = entry.split
        client, patient = facts.get("client", ""), facts.get("patient", "")
        yield Picture(file, entry.label, split, entry.client or client, entry.patient or patient)


def _table(index: FileIndex, settings: DataSettings) -> tuple[sheets.Rows, Header]:
    worksheets = sheets.worksheets(Path(str(settings.labels)))
    if settings.sheet and settings.sheet not in worksheets:
        raise InputError(f"--sheet={settings.sheet}, but {settings.labels} has {list(worksheets)}.")
    tables = {}
    for title in [settings.sheet] if settings.sheet else worksheets:
        for rows in worksheets[title]:
            head = list(itertools.islice(rows(), _ROWS_INSPECTED))
            if place := locate_table(head, index, settings):
                tables[title] = rows, head, place
                break
    if len(tables) > 1:
        raise InputError(
            f"{settings.labels} has tables on {list(tables)}. Choose one with --sheet."
        )
    if not tables:
        wanted = f"called {settings.file_column!r}" if settings.file_column else "of file names"
        raise InputError(
            f"{settings.labels} has no column {wanted} with a column of labels beside it. "
            "Head them `file` and `label`, or give --file_column and --label_column."
        )
    [(rows, head, place)] = tables.values()
    return rows, read_header(head, *place, settings)


def _entries(rows: sheets.Rows, header: Header, sheet: str) -> Iterator[_Entry]:
    for number, cells in rows():
        if number <= header.last_row or cells == header.headings:  # Joined sheets repeat it.
            continue
        if len(cells) > header.width:
            raise InputError(
                f"{sheet}, row {number}: {len(cells)} cells under {header.width} headings. "
                "Head every column, and put quotes around a cell that holds the separator."
            )
        file = cell_at(cells, header.columns["file"])
        label, split, client, patient = (
            "" if folded(cell) in _MISSING else cell
            for role in ("label", "split", "client", "patient")
            for cell in [cell_at(cells, header.columns.get(role))]
        )
        if header.one_hot:
            label = "|".join(header.headings[c] for c in header.one_hot if cell_at(cells, c) == "1")
        if split and folded(split) not in SPLIT_NAMES:
            raise InputError(
                f"{sheet}, row {number}: the split {split!r} is not train, validation or test. "
                "Give --split_column=none if this column is about something else."
            )
        named = SPLIT_NAMES.get(folded(split), Split.UNASSIGNED)
        yield _Entry(number, file, label, named, client, patient)


def _closest(entries: list[_Entry], file: str, skipped: list[Skipped]) -> list[_Entry]:
    """A row for 01.png does not speak for 1.png if that has a row of its own."""
    if len(entries) < 2:
        return entries
    best = max(closeness(entry.file, file) for entry in entries)
    skipped.extend(_without_file(e) for e in entries if closeness(e.file, file) < best)
    return [entry for entry in entries if closeness(entry.file, file) == best]


def _problem(entries: list[_Entry]) -> str:
    if not entries:
        return "no row in the spreadsheet"
    labelled = [entry for entry in entries if entry.label]
    if not labelled:
        return f"no label in row {entries[0].row}"
    for first, other in itertools.pairwise(labelled):
        for role in "label", "split", "client", "patient":
            values = getattr(first, role), getattr(other, role)
            if folded(str(values[0])) != folded(str(values[1])):
                shown = "" if role == "split" else f": {values[0]!r} and {values[1]!r}"
                return f"two {role}s in rows {first.row} and {other.row}{shown}"
    return ""


def _without_file(entry: _Entry) -> Skipped:
    return Skipped(entry.file, f"no such image for row {entry.row}")


def _words(split: Split) -> list[str]:
    return [word for word, named in SPLIT_NAMES.items() if named == split]


def _describe(header: Header) -> str:
    used = [
        f"{role} from {cell_at(header.headings, column) or f'column {column + 1}'!r}"
        for role, column in header.columns.items()
    ]
    if header.one_hot:
        used.append("label from a column for each class")
    return f"The spreadsheet gives {', '.join(used)}."

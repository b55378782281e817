"""Labels, clients, patients and splits from a spreadsheet, joined to the files by name."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lct_tf.data import limits
from lct_tf.data.names import folded, natural_order
from lct_tf.data.pictures import folders, sheets
from lct_tf.data.pictures.header import Header, read_header
from lct_tf.data.pictures.listing import Picture, walk
from lct_tf.data.pictures.locating import locate_table
from lct_tf.data.pictures.matching import FileIndex, closeness
from lct_tf.data.source import SPLIT_NAMES, Skipped, split_named
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_ROWS_INSPECTED = 300
_MISSING = re.compile(r"n/?a|nan|null|\?|#.*[!?]|#n/a")  # Excel's errors among them.
_NO_PATIENT = ("unknown", "none", "anonymous", "-")


class _Entry(NamedTuple):
    """One row of the sheet."""

    row: int
    file: str
    label: str
    split: str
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
    claims: dict[str, list[_Entry]] = {}
    for entry in _entries(index, settings, notes):
        found = index.find(entry.file, [entry.label, entry.client, entry.patient, entry.split])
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
        if problem := _problem(file, entries):
            skipped.append(problem)
            continue
        entry = next(each for each in entries if each.label)
        split, levels = folders.split_off(tuple(file.split("/")[:-1]), depth)
        facts = dict(zip(roles, levels, strict=False))
        split = SPLIT_NAMES.get(entry.split, split)
        client, patient = facts.get("client", ""), facts.get("patient", "")
        yield Picture(file, entry.label, split, entry.client or client, entry.patient or patient)


def _entries(index: FileIndex, settings: DataSettings, notes: list[str]) -> Iterator[_Entry]:
    title, rows, header, head = _table(index, settings, notes)
    notes.append(header.describe())
    dash_is_label = any(header.cell(cells, "label").startswith("+") for _, cells in head)
    for number, cells in rows():
        if number <= header.last_row or cells == header.headings:  # Joined sheets repeat it.
            continue
        where = f"{settings.labels}, row {number}"
        if len(cells) > header.width and not title:  # In a workbook, cells cannot slip.
            raise InputError(
                f"{where}: {len(cells)} cells under {header.width} headings. "
                "Head every column, and put quotes around a cell that holds the separator."
            )
        label, split, patient = (
            _known(header.cell(cells, r)) for r in ("label", "split", "patient")
        )
        yield _Entry(
            number,
            file=header.cell(cells, "file"),
            label="" if label == "-" and not dash_is_label else label,
            split=_split_word(split, where),
            client=header.cell(cells, "client"),
            patient="" if folded(patient) in _NO_PATIENT else patient,
        )


def _table(
    index: FileIndex, settings: DataSettings, notes: list[str]
) -> tuple[str, sheets.Rows, Header, list[sheets.Row]]:
    """The worksheet's title, all its rows, its header and its first rows."""
    worksheets = sheets.worksheets(Path(str(settings.labels)), notes)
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
    [(title, (rows, head, place))] = tables.items()
    return title, rows, read_header(head, *place, settings), head


def _known(cell: str) -> str:
    return "" if _MISSING.fullmatch(cell.lower()) else cell


def _split_word(cell: str, where: str) -> str:
    split = split_named(cell)
    if split is None and cell:
        raise InputError(
            f"{where}: the split {cell!r} is not train, validation or test. "
            "Give --split_column=none if this column is about something else."
        )
    return "" if split is None else split.name.lower()


def _closest(entries: list[_Entry], file: str, skipped: list[Skipped]) -> list[_Entry]:
    """A row for 01.png does not speak for 1.png if that has a row of its own."""
    if len(entries) < 2:
        return entries
    best = max(closeness(entry.file, file) for entry in entries)
    skipped.extend(_without_file(e) for e in entries if closeness(e.file, file) < best)
    return [entry for entry in entries if closeness(entry.file, file) == best]


def _problem(file: str, entries: list[_Entry]) -> Skipped | None:
    if not entries:
        return Skipped(file, "no row in the spreadsheet")
    labelled = [entry for entry in entries if entry.label]
    if not labelled:
        return Skipped(file, "no label", f"in row {entries[0].row}")
    for first, other in itertools.pairwise(labelled):
        for role in "label", "split", "client", "patient":
            one, two = getattr(first, role), getattr(other, role)
            if folded(one) != folded(two):
                detail = f"in rows {first.row} and {other.row}: {one!r} and {two!r}"
                return Skipped(file, f"two {role}s", detail)
    return None


def _without_file(entry: _Entry) -> Skipped:
    return Skipped(entry.file, "no such image", f"for row {entry.row}")

"""Finding where a spreadsheet's table begins, and which of its columns names the files."""

import collections
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from lct_tf.data.names import listed
from lct_tf.data.pictures.header import headed
from lct_tf.data.pictures.listing import without_extension
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.rows import Row, Rows
from lct_tf.errors import Question, Reading
from lct_tf.settings import DataSettings

ROWS_INSPECTED = 300


class Place(NamedTuple):
    """Where a table lies in its sheet."""

    rows: Rows
    last_row: int  # The data begins after it.
    header: list[str]  # As it stands there, if it does.
    headings: list[str]  # A number stands in for one that is missing. A blank column is ignored.
    file_column: int

    @property
    def width(self) -> int:
        return len(self.header) or len(self.headings)


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def locate(ways: list[Rows], index: FileIndex, path: str, settings: DataSettings) -> Place | None:
    """Tries each way to cut a sheet into cells, and at last takes it for a list of files."""
    for rows in ways:
        head = list(itertools.islice(reader := rows(), ROWS_INSPECTED))
        head += _rows_naming_files(head, reader, index)
        table = [row.cells for row in head]
        if (start := _after_known_header(table, index, settings)) is None:
            start = _first_row_of_data(table, index)
        if start is None:
            continue
        (number, header, width), data = head[start - 1] if start else (0, [], 0), table[start:]
        if not _is_wide(header):  # A title.
            header, width = [], max(map(len, data), default=0)
        elif set(map(len, data)) == {width + 1} and _lacks_a_heading(header, data, index, settings):
            header, width = ["", *header], width + 1
        if (column := _file_column(header, data, index, path, settings)) is not None:
            return Place(rows, number, header, _headings(header, width, column), column)
    head = list(itertools.islice(ways[0](), ROWS_INSPECTED))
    table = [row.cells for row in head]
    if set(map(len, table)) == {1} and _files_by_column(table, index):
        is_headed = not index.find(head[0].cells[0]) and headed("file", head[0].cells, settings)
        return Place(ways[0], head[0].number if is_headed else -1, [], ["file"], 0)
    return None


def _headings(header: list[str], width: int, file_column: int) -> list[str]:
    headings = []
    for column in range(max(width, file_column + 1)):
        text, is_needed = cell_at(header, column), column == file_column or column >= len(header)
        # The mark makes a repeated heading a name of its own, and still a rival for its role.
        repeats = header[:column].count(text)
        headings.append(text + "'" * repeats if text else str(column + 1) * is_needed)
    return headings


def _lacks_a_heading(
    header: list[str], data: list[list[str]], index: FileIndex, settings: DataSettings
) -> bool:
    """R and CelebA head every column but the first. Otherwise the rows have a cell too many."""
    named = [column for tier in headed("file", header, settings) for column in tier]
    return not any(_files(data, c, index) and not _holds_file_names(data, c + 1) for c in named)


def _rows_naming_files(head: list[Row], rest: Iterator[Row], index: FileIndex) -> list[Row]:
    """Finds later rows to inspect, for a sheet whose first rows are about files that are absent."""
    table = [row.cells for row in head if _is_wide(row.cells)]
    found = _files_by_column(table, index)
    if any(_holds_file_names(table, column) for column in found):
        return []
    wanted = collections.Counter(
        {
            column: ROWS_INSPECTED
            for column in range(max(map(len, table), default=0))
            if column not in found and len(_values(table, column)) > len(head) / 10
        }
    )
    later = []
    for row in rest:
        if not wanted:
            break
        if naming := [column for column in wanted if index.find(cell_at(row.cells, column))]:
            later.append(row)
            wanted -= collections.Counter(naming)
    return later


def _after_known_header(
    table: list[list[str]], index: FileIndex, settings: DataSettings
) -> int | None:
    for position, cells in enumerate(table):
        if not _is_wide(cells):
            continue
        file_columns = [column for tier in headed("file", cells, settings) for column in tier]
        if headed("label", cells, settings) and file_columns:
            return position + 1
        # Without a known label heading, this could be a line such as "File:, labels.csv".
        if any(_files(table[position + 1 : position + 2], c, index) for c in file_columns):
            return position + 1
    return None


def _first_row_of_data(table: list[list[str]], index: FileIndex) -> int | None:
    wide = [cells for cells in table if _is_wide(cells)]
    found = _files_by_column(wide, index)
    if not found:
        return None
    column = max(found, key=lambda each: len(found[each]))
    first = next(n for n, row in enumerate(table) if _is_wide(row) and _files([row], column, index))
    while (
        first and _is_wide(table[first - 1]) and _is_data(table[first - 1], column, table[first:])
    ):
        first -= 1  # Rows whose files are missing.
    return first


def _file_column(
    headings: list[str],
    data: list[list[str]],
    index: FileIndex,
    path: str,
    settings: DataSettings,
) -> int | None:
    """Row numbers name 1.png and 2.png as well as the real column does, so rivals are weighed."""
    numbered = [cell_at(headings, c) or str(c + 1) for c in range(max(map(len, [headings, *data])))]
    tiers = headed("file", numbered, settings)
    named = [column for tier in tiers for column in tier]
    found = _files_by_column(data, index)
    if settings.file_column or not found:
        return next((c for c in named if _files(data, c, index)), named[0] if named else None)

    most = max(map(len, found.values()))
    clearly_named = [column for tier in tiers[:2] for column in tier]
    rivals = [c for c in found if len(found[c]) >= 0.9 * most or c in clearly_named]
    other_roles = [
        column
        for role in ("label", "client", "patient")
        for tier in headed(role, headings, settings)
        for column in tier
    ]
    candidates = [column for column in rivals if column not in other_roles]
    for preferred in (
        [c for c in rivals if any(_has_extension(cell_at(cells, c)) for cells in data)],
        *tiers[:2],
        candidates,
    ):
        rivals = [column for column in rivals if column in preferred] or rivals
    first, *others = rivals
    others += _doubts(first, [c for c in candidates if c in found], clearly_named, data)
    for other in others:
        if any(_files([cells], first, index) != _files([cells], other, index) for cells in data):
            both = [numbered[first], numbered[other]]
            readings = (
                Reading(
                    {"file_column": numbered[c]}, f"{cell_at(data[0], c)!r} names the first file"
                )
                for c in (first, other)
            )
            raise Question(f"In {path}, {listed(both)} both name files, and disagree.", readings)
    return first


def _doubts(
    chosen: int, rivals: list[int], clearly_named: list[int], data: list[list[str]]
) -> list[int]:
    """Lists the columns that have as good a claim as the chosen one, whatever their headings."""
    columns = range(max(map(len, data)))
    with_extensions = [column for column in columns if _holds_file_names(data, column)]
    if chosen in with_extensions:
        return [column for column in rivals if column in with_extensions]
    doubts = [c for c in rivals if c in clearly_named or not _counts_rows(data, c)]
    # Numbers fit 1.png and 2.png by chance, so even a column whose files are absent is a rival.
    if all(map(str.isdecimal, _values(data, chosen))):
        if chosen not in clearly_named:
            doubts += [column for column in clearly_named if _values(data, column)]
        if chosen not in clearly_named or _counts_rows(data, chosen):
            doubts += with_extensions
    return doubts


def _values(data: list[list[str]], column: int) -> set[str]:
    return {cell_at(cells, column) for cells in data} - {""}


def _holds_file_names(data: list[list[str]], column: int) -> bool:
    names = _values(data, column)
    return sum(map(_has_extension, names)) > len(names) / 2


def _counts_rows(data: list[list[str]], column: int) -> bool:
    cells = [cell_at(row, column) for row in data[: ROWS_INSPECTED // 2]]
    return any(cells == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def _files_by_column(data: list[list[str]], index: FileIndex) -> dict[int, set[str]]:
    """Only columns that name a fair share: a few class numbers may name 0.png by chance."""
    found = {c: _files(data, c, index) for c in range(max(map(len, data), default=0))}
    enough = max(1, min(len(data), len(index)) / 3)
    return {column: files for column, files in found.items() if len(files) >= enough}


def _files(data: list[list[str]], column: int, index: FileIndex) -> set[str]:
    return {file for name in _values(data, column) for file in index.find(name)}


def _is_wide(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _has_extension(name: str) -> bool:
    path = name.partition("?")[0] if "://" in name else name
    return without_extension(path) != path


def _is_data(cells: list[str], file_column: int, below: list[list[str]]) -> bool:
    name = cell_at(cells, file_column)
    recurs = any(cell and cell == cell_at(row, c) for c, cell in enumerate(cells) for row in below)
    return _has_extension(name) or name[-1:].isdigit() or recurs

"""Finding where a spreadsheet's table begins, and which of its columns names the files."""

import collections
from collections.abc import Iterator

from lct_tf.data.pictures.header import cell_at, headed, listed
from lct_tf.data.pictures.listing import without_extension
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.sheets import Row
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

ROWS_INSPECTED = 300


def rows_naming_files(head: list[Row], rest: Iterator[Row], index: FileIndex) -> list[Row]:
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


def locate_table(
    rows: list[Row], index: FileIndex, settings: DataSettings, first_release: bool = False
) -> tuple[int, int] | None:
    """Where in `rows` the data begins, and the column of files; None if no table is there."""
    table = [row.cells for row in rows]
    start = _after_known_header(table, index, settings)
    if start is None and not settings.file_column:
        start = _first_row_of_data(table, index)
    if start is None:
        return None
    headings = table[start - 1] if start else []
    column = _file_column(headings, table[start:], index, settings, first_release)
    return None if column is None else (start, column)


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
    settings: DataSettings,
    first_release: bool,
) -> int | None:
    """Row numbers name 1.png and 2.png as well as the real column does, so rivals are weighed."""
    tiers = headed("file", headings, settings)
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
    if not first_release:
        others += _doubts(first, [c for c in candidates if c in found], clearly_named, data)
    for other in others:
        if any(_files([cells], first, index) != _files([cells], other, index) for cells in data):
            both = listed([cell_at(headings, c) or f"column {c + 1}" for c in (first, other)])
            examples = " and ".join(repr(cell_at(data[0], c)) for c in (first, other))
            raise InputError(
                f"In {settings.labels}, {both} both name files, and they disagree (they begin "
                f"with {examples}). Give --file_column."
            )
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

"""Finding where a spreadsheet's table begins, and which of its columns names the files."""

from lct_tf.data.pictures.header import cell_at, headed, listed
from lct_tf.data.pictures.listing import without_extension
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.sheets import Row
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings


def locate_table(
    rows: list[Row], index: FileIndex, settings: DataSettings
) -> tuple[int, int] | None:
    """Where in `rows` the data begins, and the column of files; None if no table is there."""
    table = [cells for _, cells in rows]
    start = _after_known_header(table, index, settings)
    if start is None and not settings.file_column:
        start = _first_row_of_data(table, index)
    if start is None:
        return None
    headings = table[start - 1] if start else []
    column = _file_column(headings, table[start:], index, settings)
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
    headings: list[str], data: list[list[str]], index: FileIndex, settings: DataSettings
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
    for preferred in (
        [c for c in rivals if any(_has_extension(cell_at(cells, c)) for cells in data)],
        *tiers[:2],
        [column for column in rivals if column not in other_roles],
    ):
        rivals = [column for column in rivals if column in preferred] or rivals
    first, *others = rivals
    for other in others:
        if any(_files([cells], first, index) != _files([cells], other, index) for cells in data):
            both = listed([cell_at(headings, c) or f"column {c + 1}" for c in (first, other)])
            raise InputError(f"In {settings.labels}, {both} both name files. Give --file_column.")
    return first


def _files_by_column(data: list[list[str]], index: FileIndex) -> dict[int, set[str]]:
    """Only columns that name a fair share: a few class numbers may name 0.png by chance."""
    found = {c: _files(data, c, index) for c in range(max(map(len, data), default=0))}
    enough = max(1, min(len(data), len(index)) / 3)
    return {column: files for column, files in found.items() if len(files) >= enough}


def _files(data: list[list[str]], column: int, index: FileIndex) -> set[str]:
    names = {cell_at(cells, column) for cells in data} - {""}
    return {file for name in names for file in index.find(name)}


def _is_wide(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _has_extension(name: str) -> bool:
    return without_extension(name) != name


def _is_data(cells: list[str], file_column: int, below: list[list[str]]) -> bool:
    name = cell_at(cells, file_column)
    recurs = any(cell and cell == cell_at(row, c) for c, cell in enumerate(cells) for row in below)
    return _has_extension(name) or name[-1:].isdigit() or recurs

"""Finding a spreadsheet's header, and which column holds what."""

import dataclasses
import re

from lct_tf.data.names import folded
from lct_tf.data.pictures.listing import without_extension
from lct_tf.data.pictures.matching import FileIndex
from lct_tf.data.pictures.sheets import Row
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

# For each role, the usual headings, in tiers: a later tier counts only if no earlier one is there.
_USUAL = {
    "file": (
        "file filename filepath path imagepath imagefile imagefilename imagename imgpath",
        "image img imageid imgid imageindex fileid picture photo scan idcode",
        "id name",
    ),
    "label": (
        "label labels",
        "class classname labelname category diagnosis dx finding findings findinglabels target",
        "classid y grade level species breed outcome",
    ),
    "client": (
        "client clientid clientname",
        "site siteid sitename hospital hospitalid clinic centre center institution writer",
    ),
    "patient": ("patient patientid patientno patientnumber", "subject subjectid pid mrn"),
    "split": ("split datasplit", "set subset"),
}
NO_COLUMN = "none"


@dataclasses.dataclass(frozen=True)
class Header:
    last_row: int  # The data begins after it.
    headings: list[str]  # Empty where the sheet has none.
    width: int
    columns: dict[str, int]  # By role.
    one_hot: list[int]  # A column for each class, where there is no label column.


def locate_table(
    rows: list[Row], index: FileIndex, settings: DataSettings
) -> tuple[int, int] | None:
    """Where in `rows` the data begins, and the column of files; None if no table is there."""
    wide = [position for position, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1]
    for position in wide:
        headings, data = rows[position][1], rows[position + 1 :]
        named = [column for tier in _tiers("file", headings, settings) for column in tier]
        is_labelled = bool(_tiers("label", headings, settings))
        if matching := [
            column for column in named if _files_found(data[: 1 + 99 * is_labelled], column, index)
        ]:
            return position + 1, matching[0]
        if is_labelled and (named or not settings.file_column):
            column = _column_of_files(data, index) if not settings.file_column else None
            if column is not None and column not in _tiers("label", headings, settings)[0]:
                return position + 1, column
            if named:
                return position + 1, named[0]

    column = _column_of_files([rows[position] for position in wide], index)
    if column is None or settings.file_column:
        return None
    first = next(p for p in wide if _files_found(rows[p : p + 1], column, index))
    while first - 1 in wide and _is_data(rows[first - 1][1], column, rows[first:]):
        first -= 1  # Rows whose files are missing.
    return first, column


def read_header(rows: list[Row], start: int, file_column: int, settings: DataSettings) -> Header:
    number, headings = rows[start - 1] if start else (0, [])
    data = [cells for _, cells in rows[start:]]
    width = max(map(len, data), default=0)
    if sum(map(bool, headings)) < 2:  # A title, not a header.
        headings = []
    columns = {"file": file_column}
    for role in "label", "client", "patient", "split":
        if (column := _column_for(role, headings, settings)) is not None:
            columns[role] = column

    one_hot = []
    if "label" not in columns:
        others = [
            column
            for column in range(width)
            if column not in columns.values() and any(cell_at(cells, column) for cells in data)
        ]
        if len(others) == 1:
            columns["label"] = others[0]
        elif (
            headings
            and others
            and all(cell_at(c, k) in ("0", "1", "") for c in data for k in others)
        ):
            one_hot = [c for c in range(len(headings)) if c not in columns.values() and headings[c]]
        else:
            raise InputError(
                f"Which column of {settings.labels} holds the labels? "
                + (
                    f"Give --label_column; it has {_listed(headings)}."
                    if headings
                    else "Add a header."
                )
            )
    return Header(number, headings, len(headings) or width, columns, one_hot)


def cell_at(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _column_for(role: str, headings: list[str], settings: DataSettings) -> int | None:
    given = getattr(settings, f"{role}_column")
    tiers = _tiers(role, headings, settings)
    if not tiers and given not in (None, NO_COLUMN):
        raise InputError(f"--{role}_column={given}, but {settings.labels} has {_listed(headings)}.")
    if tiers and len(tiers[0]) > 1:
        rivals = _listed([headings[column] for column in tiers[0]])
        raise InputError(f"{settings.labels} has {rivals}. Choose one with --{role}_column.")
    return tiers[0][0] if tiers else None


def _tiers(role: str, headings: list[str], settings: DataSettings) -> list[list[int]]:
    given = getattr(settings, f"{role}_column")
    tiers = [[_plain(given)]] if given else [tier.split() for tier in _USUAL[role]]
    found = [[c for c, heading in enumerate(headings) if _plain(heading) in tier] for tier in tiers]
    return [columns for columns in found if columns]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading)) or heading


def _column_of_files(rows: list[Row], index: FileIndex) -> int | None:
    width = max((len(cells) for _, cells in rows), default=0)
    found = [_files_found(rows, column, index) for column in range(width)]
    # A column of a few class numbers may name 0.png and 1.png by chance.
    return found.index(max(found)) if found and max(found) >= max(1, len(rows) / 3) else None


def _files_found(rows: list[Row], column: int, index: FileIndex) -> int:
    cells = {cell_at(cells, column) for _, cells in rows}
    return sum(bool(cell and index.find(cell)) for cell in cells)


def _is_data(cells: list[str], file_column: int, below: list[Row]) -> bool:
    name = cell_at(cells, file_column)
    return without_extension(name) != name or any(
        cell and cell == cell_at(other, column)
        for column, cell in enumerate(cells)
        for _, other in below
    )


def _listed(headings: list[str]) -> str:
    named = [repr(heading) for heading in headings if heading]
    return f"the columns {', '.join(named[:30])}" if named else "no header"

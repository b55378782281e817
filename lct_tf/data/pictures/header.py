"""Which column of a spreadsheet holds what."""

import dataclasses
import functools
import re
from collections.abc import Collection

from lct_tf.data.names import folded
from lct_tf.data.pictures.sheets import Row
from lct_tf.data.source import split_named
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

# For each role, the usual headings, in tiers: a later tier counts only if no earlier one is there.
_USUAL = {
    "file": (
        "(image|img)?(file|path|filename|filepath)|(image|img)name",
        "(image|img|picture|photo|scan|file)(id|index)?|idcode",
        "id|name",
    ),
    "label": (
        "labels?",
        "class|(class|label)name|category|diagnosis|dx|finding(s|labels)?|target",
        "classid|y|grade|level|species|breed|outcome",
        "choice",
    ),
    "client": (
        "client(id|name)?",
        "(site|hospital|clinic|centre|center|institution|writer)(id|name|code)?",
    ),
    "patient": (
        "pat(ient)?(id|no|nr|number|code)?",
        "(subject|participant|person)(id|no|nr|number)?|pid|mrn",
        "patientname|case(id|no|nr|number)",
    ),
    "split": ("(data)?split", "set|subset|partition"),
}
MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}
NO_COLUMN = "none"
ROBOFLOW_SHEET = "_classes.csv"


@dataclasses.dataclass(frozen=True)
class Header:
    last_row: int  # The data begins after it.
    headings: list[str]  # Empty where the sheet has none.
    width: int
    full_width: int  # With blank headings at the end.
    columns: dict[str, int]  # By role.
    one_hot: list[int]  # A column for each class, where there is no label column.

    def cell(self, cells: list[str], role: str) -> str:
        if role == "label" and self.one_hot:
            marked = [c for c in self.one_hot if MARKS.get(cell_at(cells, c).lower())]
            return "|".join(self.headings[column] for column in marked)
        return cell_at(cells, self.columns.get(role))

    @property
    def spare(self) -> dict[int, str]:
        """The headings of the columns that have no role. Without a header, numbers stand in."""
        taken = {*self.columns.values(), *self.one_hot}
        headings = self.headings or [str(column + 1) for column in range(self.width)]
        return {c: text for c, text in enumerate(headings) if text and c not in taken}

    def describe(self, used_later: Collection[str] = ()) -> str:
        used = [
            f"{role} from {cell_at(self.headings, column) or f'column {column + 1}'!r}"
            for role, column in self.columns.items()
        ] + ["label from a column for each class"] * bool(self.one_hot)
        unused = [text for text in self.spare.values() if self.headings and text not in used_later]
        return (
            f"The spreadsheet gives {', '.join(used)}."
            + f" It leaves {listed(unused)} unused." * bool(unused)
        )


def read_header(rows: list[Row], start: int, file_column: int, settings: DataSettings) -> Header:
    number, headings, full_width = rows[start - 1] if start else (0, [], 0)
    data = [row.cells for row in rows[start:]]
    if sum(map(bool, headings)) < 2:  # A title, not a header.
        headings, full_width = [], 0
    width = len(headings) or max(map(len, data), default=0)
    columns = {"file": file_column}
    header = functools.partial(Header, number, headings, width, full_width)
    if str(settings.labels).endswith(ROBOFLOW_SHEET) and headings and not settings.label_column:
        classes = [column for column in range(width) if column != file_column]
        if all(cell_at(cells, c).lower() in MARKS for cells in data for c in classes):
            return header(columns, classes)
    for role in "label", "client", "patient", "split":
        if (column := column_for(role, headings, settings)) is not None:
            columns[role] = column
    if "label" in columns:
        return header(columns, [])

    spare = [c for c in range(width) if c not in columns.values() and (not headings or headings[c])]
    spare = [column for column in spare if not _holds_splits(data, column)]
    filled = [column for column in spare if any(cell_at(cells, column) for cells in data)]
    unheaded = [c for c in range(width, full_width) if any(cell_at(cells, c) for cells in data)]
    if len(filled + unheaded) == 1:
        return header(columns | {"label": (filled + unheaded)[0]}, [])
    if (
        headings
        and len(filled) > bool(unheaded)
        and all(cell_at(row, c).lower() in MARKS for row in data for c in filled)
    ):
        return header(columns, spare)
    advice = "Add a header, or give its number as --label_column."
    if headings:
        advice = f"Give --label_column; it has {listed(headings)}."
        advice += " Its last column needs a heading." * bool(unheaded)
    raise InputError(f"Which column of {settings.labels} holds the labels? {advice}")


def _holds_splits(data: list[list[str]], column: int) -> bool:
    cells = {cell_at(row, column) for row in data} - {""}
    return bool(cells) and None not in map(split_named, cells)


def headed(role: str, headings: list[str], settings: DataSettings) -> list[list[int]]:
    """The columns whose headings suit `role`, tier by tier; nothing if there are none."""
    given = getattr(settings, f"{role}_column")
    patterns = [re.escape(plain(given))] if given else _USUAL[role]
    tiers = [
        [column for column, text in enumerate(headings) if re.fullmatch(pattern, plain(text))]
        for pattern in patterns
    ]
    return tiers if any(tiers) else []


def cell_at(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def listed(headings: list[str]) -> str:
    return ", ".join([repr(heading) for heading in headings if heading][:30]) or "no header"


def column_for(role: str, headings: list[str], settings: DataSettings) -> int | None:
    given = getattr(settings, f"{role}_column")
    columns = next(filter(None, headed(role, headings, settings)), [])
    if not columns and not headings and given and given.isdecimal() and int(given):
        return int(given) - 1
    if not columns and given not in (None, NO_COLUMN):
        raise InputError(f"--{role}_column={given}, but {settings.labels} has {listed(headings)}.")
    if len(columns) > 1:
        rivals = listed([headings[column] for column in columns])
        raise InputError(f"{settings.labels} has {rivals}. Choose one with --{role}_column.")
    return columns[0] if columns else None


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading)) or heading

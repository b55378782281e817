"""Which column of a spreadsheet holds what."""

import dataclasses
import re

from lct_tf.data.names import folded
from lct_tf.data.pictures.sheets import Row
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
_MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}
NO_COLUMN = "none"


@dataclasses.dataclass(frozen=True)
class Header:
    last_row: int  # The data begins after it.
    headings: list[str]  # Empty where the sheet has none.
    width: int
    columns: dict[str, int]  # By role.
    one_hot: list[int]  # A column for each class, where there is no label column.

    def cell(self, cells: list[str], role: str) -> str:
        if role == "label" and self.one_hot:
            marked = [c for c in self.one_hot if _MARKS.get(cell_at(cells, c).lower())]
            return "|".join(self.headings[column] for column in marked)
        return cell_at(cells, self.columns.get(role))

    def describe(self) -> str:
        used = [
            f"{role} from {cell_at(self.headings, column) or f'column {column + 1}'!r}"
            for role, column in self.columns.items()
        ] + ["label from a column for each class"] * bool(self.one_hot)
        taken = {*self.columns.values(), *self.one_hot}
        unused = [text for column, text in enumerate(self.headings) if text and column not in taken]
        return (
            f"The spreadsheet gives {', '.join(used)}."
            + f" It leaves {listed(unused)} unused." * bool(unused)
        )


def read_header(rows: list[Row], start: int, file_column: int, settings: DataSettings) -> Header:
    number, headings = rows[start - 1] if start else (0, [])
    data = [cells for _, cells in rows[start:]]
    if sum(map(bool, headings)) < 2:  # A title, not a header.
        headings = []
    width = len(headings) or max(map(len, data), default=0)
    columns = {"file": file_column}
    for role in "label", "client", "patient", "split":
        if (column := _column_for(role, headings, settings)) is not None:
            columns[role] = column
    if "label" in columns:
        return Header(number, headings, width, columns, [])

    spare = [c for c in range(width) if c not in columns.values() and (not headings or headings[c])]
    filled = [column for column in spare if any(cell_at(cells, column) for cells in data)]
    if len(filled) == 1:
        return Header(number, headings, width, columns | {"label": filled[0]}, [])
    if (
        headings
        and filled
        and all(cell_at(row, c).lower() in _MARKS for row in data for c in filled)
    ):
        return Header(number, headings, width, columns, spare)
    advice = f"Give --label_column; it has {listed(headings)}." if headings else "Add a header."
    raise InputError(f"Which column of {settings.labels} holds the labels? {advice}")


def headed(role: str, headings: list[str], settings: DataSettings) -> list[list[int]]:
    """The columns whose headings suit `role`, tier by tier; nothing if there are none."""
    given = getattr(settings, f"{role}_column")
    patterns = [re.escape(_plain(given))] if given else _USUAL[role]
    tiers = [
        [column for column, text in enumerate(headings) if re.fullmatch(pattern, _plain(text))]
        for pattern in patterns
    ]
    return tiers if any(tiers) else []


def cell_at(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def listed(headings: list[str]) -> str:
    return ", ".join([repr(heading) for heading in headings if heading][:30]) or "no header"


def _column_for(role: str, headings: list[str], settings: DataSettings) -> int | None:
    given = getattr(settings, f"{role}_column")
    columns = next(filter(None, headed(role, headings, settings)), [])
    if not columns and given not in (None, NO_COLUMN):
        raise InputError(f"--{role}_column={given}, but {settings.labels} has {listed(headings)}.")
    if len(columns) > 1:
        rivals = listed([headings[column] for column in columns])
        raise InputError(f"{settings.labels} has {rivals}. Choose one with --{role}_column.")
    return columns[0] if columns else None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading)) or heading

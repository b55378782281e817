"""Gives a sheet's columns their roles, by the flags, their headings and what they hold."""

import re
from collections.abc import Sequence

from lct_tf.data.names import listed, natural_order, plain
from lct_tf.data.pictures.cells import MARKS, NONE, known, label_in, patient_in, split_of
from lct_tf.data.table import Cells, Table
from lct_tf.errors import InputError, Question, Reading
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
        "class|(class|label)name|category|diagnos(is|tic)|dx|finding(s|labels)?|target",
        "(class|category|label)id|y|grade|level|species|breed|outcome",
        "choices?|displayname|classificationannotations",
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
    "split": ("(data)?split|mluse", "set|subset|partition"),
    "group": (),
}
KEY = "json key"  # Heads the keys above lists of records, whose role only the user knows.
_NO_SPLIT = "", "unassigned", "default", "none", "split"  # As Vertex, CVAT and Edge Impulse say.
_USUAL_CODES = "0 1 2", "1 2 3"  # For train, validation and test, as in CelebA and MatConvNet.
_SPLITS = "train", "validation", "test"
_NOT_LABELS = re.compile(
    r".*(width|height|size|bytes|date|time|year|url|licen[cs]e|author|photographer|owner|source"
    r"|credit|caption|hash|md5|format|mode|channels|fold|id|index|[xy](min|max|\d)?)|age|sex|gender"
)


def headed(role: str, headings: Sequence[str], settings: DataSettings) -> list[list[int]]:
    """Returns the columns whose headings suit a role, tier by tier, or else nothing."""
    given = getattr(settings, f"{role}_column")
    if given in headings:
        return [[headings.index(given)]]
    if given and role == "label" and set(given.split(",")) <= set(headings):
        return [[headings.index(each) for each in given.split(",")]]
    patterns = [re.escape(plain(given))] if given else _USUAL[role]
    tiers = [
        [column for column, text in enumerate(headings) if re.fullmatch(pattern, plain(text))]
        for pattern in patterns
    ]
    return tiers if any(tiers) else []


def is_label_heading(heading: str) -> bool:
    return any(re.fullmatch(pattern, plain(heading)) for pattern in _USUAL["label"])


def with_roles(table: Table, name: str, settings: DataSettings) -> Table:
    """Moves each spare column whose role is known among the table's columns."""
    spare, headings = dict(table.spare), list(table.spare)
    for role in "label", "client", "patient", "split", "group":
        chosen = [headings[n] for n in next(filter(None, headed(role, headings, settings)), [])]
        are_findings = len(chosen) > 1 and ",".join(chosen) == settings.label_column
        if are_findings and (labels := one_hot_labels({n: spare[n] for n in chosen})):
            table.fill(role, labels, f"the columns {listed(chosen)}")
            continue
        if len(chosen) > 1:
            readings = (Reading({f"{role}_column": n}, f"{n!r} is the {role}") for n in chosen)
            raise Question(f"Which column of {name} is the {role}?", readings)
        if role == "split" and not chosen and not settings.split_column:
            chosen = _columns_of_splits(table.spare, name)
        for heading in chosen:
            cells = _cleaned(role, spare[heading], heading, name, settings)
            table.fill(role, cells, f"the column {heading!r}")
            table.spare.pop(heading, None)
    if KEY in table.spare and not settings.client_column:
        roles = "client", "patient", "label"
        readings = (Reading({f"{role}_column": KEY}, f"they are {role}s") for role in roles)
        nothing = Reading({"client_column": NONE}, "they mean nothing")
        raise Question(f"{name} has keys such as {spare[KEY][0]!r}.", [*readings, nothing])
    return table


def check_flags(headings: Sequence[str], name: str, settings: DataSettings) -> None:
    """Refuses a flag that names a column which none of the sheets has."""
    for role in "label", "client", "patient", "split", "group":
        given = getattr(settings, f"{role}_column")
        if given not in (None, NONE) and not headed(role, headings, settings):
            raise InputError(f"--{role}_column={given}, but {name} has {listed(headings)}.")


def one_hot_labels(columns: dict[str, Cells]) -> Cells:
    """Reads a column of 0 and 1 for each class. A row without any finding is a class too."""
    marks = {cell.lower() for cells in columns.values() for cell in set(cells)}
    if not marks <= MARKS.keys():
        return []
    blank_is_zero = marks.isdisjoint({"0", "false"})
    return [
        "|".join(name for name, cell in zip(columns, row, strict=True) if MARKS[cell.lower()])
        or "none" * (blank_is_zero or all(row))
        for row in zip(*columns.values(), strict=True)
    ]


def may_be_labels(heading: str, cells: Cells) -> bool:
    return 1 < len(set(cells) - {""}) <= len(cells) / 2 and not _NOT_LABELS.fullmatch(
        plain(heading)
    )


def label_readings(spare: dict[str, Cells]) -> list[Reading]:
    """Offers the columns that may hold the labels, or if there are none, all that differ."""
    varied = {heading: cells for heading, cells in spare.items() if len(set(cells) - {""}) > 1}
    likely = [heading for heading, cells in varied.items() if may_be_labels(heading, cells)]
    choices = {heading: spare[heading] for heading in likely or varied}
    findings = {
        heading: cells for heading, cells in spare.items() if one_hot_labels({"": [*set(cells)]})
    }
    if len(findings) > 1 and "|" not in "".join(labels := one_hot_labels(findings)):
        choices = {",".join(findings): labels} | choices
    return [Reading({"label_column": n}, classes_are(cells)) for n, cells in choices.items()]


def classes_are(cells: Cells) -> str:
    return f"the classes are {listed(sorted(set(cells) - {''}, key=natural_order), 4)}"


def _cleaned(role: str, cells: Cells, heading: str, name: str, settings: DataSettings) -> Cells:
    if role == "label":
        return cleaned_labels(cells)
    if role == "split":
        meanings = _split_meanings(set(cells), heading, name, settings.split_codes)
    else:
        clean = {"patient": patient_in, "group": known}.get(role, str)
        meanings = {cell: clean(cell) for cell in set(cells)}
    return [meanings[cell] for cell in cells]


def cleaned_labels(cells: Cells) -> Cells:
    meanings = {cell: label_in(cell) for cell in set(cells)}
    if not any(cell.startswith("+") for cell in meanings):  # Beside a plus, a dash is a class.
        meanings["-"] = ""
    return [meanings[cell] for cell in cells]


def _split_meanings(values: set[str], heading: str, name: str, codes: str | None) -> dict[str, str]:
    meanings = {cell: split_of(cell, heading) for cell in values}
    odd = [c for c in values if not meanings[c] and known(c).lower() not in _NO_SPLIT]
    odd.sort(key=natural_order)
    splits: tuple[str, ...] = _SPLITS if " ".join(odd) in _USUAL_CODES else ()
    splits = tuple(map(split_of, codes.split(","))) if codes else splits
    if len(splits) == len(odd) and all(splits):
        return meanings | dict(zip(odd, splits, strict=True))
    orders: list[tuple[str, ...]] = [("train", "test"), ("test", "train")] if len(odd) == 2 else []
    orders += [("train",) * (len(odd) - 2) + _SPLITS[1:]] * (2 < len(odd) <= 10)
    readings = [Reading({"split_codes": ",".join(n)}, f"they are {listed(n)}") for n in orders]
    raise Question(
        f"In {name}, the splits {listed(odd, 10)} are not train, validation or test.",
        [*readings, Reading({"split_column": NONE}, f"{heading!r} is about something else")],
    )


def _columns_of_splits(spare: dict[str, Cells], name: str) -> list[str]:
    """Recognises a column of splits by what it holds."""
    found = {}
    for heading, cells in spare.items():
        values = [cell for cell in set(cells) if known(cell).lower() not in _NO_SPLIT]
        splits = [split_of(cell, heading) for cell in values[:21]]
        if len(values) <= 20 and len(set(splits) - {""}) > 1:
            # A yes or no under `valid` or `test` may be about something else altogether.
            is_flag = heading.lower().startswith("is") and "valid" not in heading.lower()
            found[heading] = all(map(split_of, values)) or (all(splits) and is_flag)
    if list(found.values()) in ([], [True]):
        return list(found)
    readings = [Reading({"split_column": each}, f"{each!r} has the splits") for each in found]
    raise Question(
        f"In {name}, {listed(list(found))} may give the splits.",
        [*readings, Reading({"split_column": NONE}, "the splits are to be drawn")],
    )

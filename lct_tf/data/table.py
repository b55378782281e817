"""The one table that every source of files yields: a row for each image, before any is opened."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from lct_tf.data.columns import Column, no_labels, number_classes
from lct_tf.data.names import folded
from lct_tf.data.source import Skipped
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

HEADINGS = "file", "label", "client", "patient", "split"  # Of a sheet that holds a whole table.
_MOST_READINGS, _MOST_OPTIONS = 12, 5

Cells = list[str]  # One for each row. What is unknown is blank.


@dataclasses.dataclass(eq=False)
class Table:
    files: Cells
    columns: dict[str, Cells] = dataclasses.field(default_factory=dict)  # By role, if any cell is.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)  # Of those, in words.
    spare: dict[str, Cells] = dataclasses.field(default_factory=dict)  # By heading: no role yet.
    skipped: list[Skipped] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    suspected: list[Reading] = dataclasses.field(default_factory=list)  # Of possible patients.

    def __getitem__(self, role: str) -> Cells:
        return self.columns.get(role) or [""] * len(self.files)

    def fill(self, role: str, cells: Iterable[str], source: str) -> None:
        """Fills in the blanks of a column."""
        filled = [old or new for old, new in zip(self[role], cells, strict=True)]
        if filled != self[role]:
            self.columns[role] = filled
            self.sources[role] = " and ".join(filter(None, [self.sources.get(role), source]))

    def take(self, other: "Table", *roles: str) -> None:
        """Fills in blanks from a table of the same files."""
        for role in other.columns.keys() & roles:
            self.fill(role, other[role], other.sources[role])

    def by_file(self, role: str) -> dict[str, str]:
        return dict(zip(self.files, self[role], strict=True))

    def drop_unlabelled(self, reasons: Mapping[str, Skipped], barred: Collection[str] = ()) -> None:
        blanks, rows = no_labels(set(self["label"])), zip(self.files, self["label"], strict=True)
        if all(mask := [label not in blanks and file not in barred for file, label in rows]):
            return
        dropped = (file for file, is_kept in zip(self.files, mask, strict=True) if not is_kept)
        self.skipped += (reasons.get(file) or Skipped(file, "no label") for file in dropped)
        self.files = list(itertools.compress(self.files, mask))
        for columns in self.columns, self.spare:
            columns |= {name: list(itertools.compress(columns[name], mask)) for name in columns}


def correspond(one: Cells, other: Cells) -> bool:
    """Tells whether two columns are the same but for their names, wherever both are filled."""
    pairs = {(folded(a), folded(b)) for a, b in set(zip(one, other, strict=True)) if a and b}
    return bool(pairs) and len(pairs) == len(dict(pairs)) == len({b for _, b in pairs})


def count_leaks(groups: Cells, splits: Cells) -> int:
    """Counts the groups that lie in two of the given splits."""
    pairs = {pair for pair in zip(groups, splits, strict=True) if all(pair)}
    return sum(count > 1 for count in collections.Counter(group for group, _ in pairs).values())


def _can_be_split(table: Table) -> bool:
    """With no more patients than classes, each may be the only one that a class can learn from."""
    patients = set(table["patient"])
    return "" in patients or "test" in table["split"] or len(patients) > len(set(table["label"]))


def checked(build: Callable[[DataSettings], Table], settings: DataSettings) -> Table:
    """Builds a table. If that raises a question, it offers only readings that give a table."""

    def attempt(options: Mapping[str, Any]) -> Table:
        table = build(own := dataclasses.replace(settings, **options))
        if table.files:  # Otherwise the skipped files will tell why.
            (labels := Column()).extend(table["label"], len(table.files))
            number_classes(labels, None, own.label_case, [])
        return table

    def working(readings: Iterable[Reading], so_far: Reading) -> Iterator[Reading]:
        for options, condition, *_ in readings:
            conditions = ", and ".join(filter(None, [so_far.condition, condition]))
            reading = Reading({**so_far.options, **options}, conditions)
            try:
                table = attempt(reading.options)
            except Question as further:
                if len(so_far.options) < len(reading.options) < _MOST_OPTIONS:
                    yield from working(further.readings, reading)
            except InputError:
                pass
            else:
                more = {"resplit": True} if count_leaks(table["patient"], table["split"]) else {}
                if table.files and _can_be_split(table):
                    facts = len(set(table["label"])) == 1, any(table["client"])
                    yield Reading({**reading.options, **more}, conditions, *facts)

    try:
        return attempt({})
    except Question as question:
        readings = itertools.islice(working(question.readings, Reading({}, "")), _MOST_READINGS)
        raise Question(question.cause, readings) from None

"""Describes a paper's experiment as a grid of runs, with the results that the paper reports."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lct_tf.errors import InputError
from lct_tf.options import Options, option, plain_name
from lct_tf.settings import CENTRAL, CENTRALLY, DataSettings, ModelSettings, ReproductionSettings
from lct_tf.settings.running import CALIBRATIONS, SIMULATIONS
from lct_tf.settings.variants import variant_of

SCORES = ("accuracy", "top5_accuracy", *CALIBRATIONS, *SIMULATIONS)
REFERENCE = "@"  # Before a row's name, it stands for the folder of that row's run.

_FEDERATED_ONLY = ("clients_per_round", "beta", "local_epochs")
_SHORT = {"rounds": 2, "most_images": 600}
_SHORT_AT_MOST = {"image_size": 64, "vae_rounds": 1, "warmup_rounds": 1, "prune_every": 1}


@dataclasses.dataclass(frozen=True)
class PresetSettings(Options):
    """Preset"""

    title: str = option("Results", "The title of the table or figure.")
    note: str | None = option(None, "Where this departs from the paper, or the paper is silent.")
    figure: str | None = option(
        None,
        "The kind of figure to draw.",
        choices=("bubbles", "counts", "features", "lines", "rounds"),
    )
    central_seeds: int = option(5, "The paper's runs per centralized cell.", at_least=1)
    federated_seeds: int = option(3, "The paper's runs per federated cell.", at_least=1)


class Line(NamedTuple):
    """Holds one row or one column of the grid."""

    name: str
    options: dict[str, Any]
    score: str | None
    paper: list[float | None]  # For a row, the paper's figure in each column.

    @classmethod
    def parse(cls, text: str) -> "Line":
        """Parses a setting of `lct compare`, which may also have `score=` and `paper=`."""
        pattern = r"\s(score|paper)=(\S+)"
        extras, variant = dict(re.findall(pattern, text)), variant_of(re.sub(pattern, "", text))
        [options, *others] = variant.candidates()
        if others:
            raise InputError(f"{variant.name!r} has several values for one option.")
        if extras.get("score", SCORES[0]) not in SCORES:
            raise InputError(f"The score of {variant.name!r} must be one of {', '.join(SCORES)}.")
        figures = extras["paper"].split(",") if "paper" in extras else []
        if not all(re.fullmatch(r"-|\d+(\.\d+)?", each) for each in figures):
            raise InputError(f"paper= takes numbers or -, with commas; not {extras['paper']!r}.")
        paper = [None if each == "-" else float(each) for each in figures]
        return cls(variant.name, options, extras.get("score"), paper)


class Cell(NamedTuple):
    row: str
    column: str
    options: dict[str, Any]
    score: str
    paper: float | None
    paper_seeds: int

    @property
    def model(self) -> str:
        return self.options.get("model", ModelSettings.model)

    @property
    def dataset(self) -> str:
        return self.options.get("dataset", DataSettings.dataset)

    def shortened(self) -> "Cell":
        given = self.options
        caps = {name: min(given[name], n) for name, n in _SHORT_AT_MOST.items() if name in given}
        if len(str(given.get("clients_per_round", "")).partition("-")[0]) > 2:
            caps["clients_per_round"] = "10"
        return self._replace(options=given | _SHORT | caps)


@dataclasses.dataclass(frozen=True)
class Grid:
    name: str
    settings: PresetSettings
    common: Mapping[str, Any]
    rows: Sequence[Line]
    columns: Sequence[Line]

    def __post_init__(self) -> None:
        for kind, lines in ("row", self.rows), ("column", self.columns):
            if not lines or len({line.name for line in lines}) < len(lines):
                raise InputError(f"{self.name} needs at least one --{kind}, each of its own name.")
        for row in self.rows:
            if len(row.paper) not in (0, len(self.columns)):
                raise InputError(f"{row.name!r} needs a paper= figure, or -, for every column.")

    def cells(self) -> list[Cell]:
        """Lists the cells by row. Column options override a row's, and both the common ones."""
        return [self._cell(row, n) for row in self.rows for n in range(len(self.columns))]

    def _cell(self, row: Line, position: int) -> Cell:
        column, seeds = self.columns[position], self.settings.federated_seeds
        options = {**self.common, **row.options, **column.options}
        if options.get("algorithm") == CENTRAL:
            options = {key: value for key, value in options.items() if key not in _FEDERATED_ONLY}
            options, seeds = options | CENTRALLY, self.settings.central_seeds
        paper = row.paper[position] if row.paper else None
        return Cell(
            row.name, column.name, options, column.score or row.score or SCORES[0], paper, seeds
        )


def narrowed(cells: Sequence[Cell], wanted: ReproductionSettings) -> list[Cell]:
    models = _named("models", wanted.models, [cell.model for cell in cells])
    datasets = _named("datasets", wanted.datasets, [cell.dataset for cell in cells])
    rows, columns = ({getattr(cell, axis) for cell in cells} for axis in ("row", "column"))
    headings: set[str] = set()
    for phrase in _listed(wanted.where):
        pattern = re.compile(rf"(?<![\w./-]){re.escape(phrase)}(?![\w./-])", re.IGNORECASE)
        if not (found := set(filter(pattern.search, rows | columns))):
            raise InputError(f"--where: no row or column has {phrase!r} in its heading.")
        headings |= found
    rows, columns = rows & headings or rows, columns & headings or columns
    chosen = [
        cell
        for cell in cells
        if cell.model in models and cell.dataset in datasets
        if cell.row in rows and cell.column in columns
    ]
    if not chosen:
        raise InputError("No cell fits all of --models, --datasets and --where.")
    return chosen


def _named(flag: str, given: str | None, known: Sequence[str]) -> set[str]:
    by_plain_name = {plain_name(name): name for name in known}
    for name in _listed(given):
        if plain_name(name) not in by_plain_name:
            there = ", ".join(by_plain_name.values())
            raise InputError(f"--{flag} has {name!r}, and the preset has only {there}.")
    return {by_plain_name[plain_name(name)] for name in _listed(given)} or set(known)


def _listed(text: str | None) -> list[str]:
    return [each.strip() for each in (text or "").split(",") if each.strip()]

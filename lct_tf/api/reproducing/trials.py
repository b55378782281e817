"""Manages the runs behind each cell. They are named by their options, so presets share them."""

import dataclasses
import functools
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lct_tf import files, user_code
from lct_tf.api.evaluating import evaluate_run
from lct_tf.api.runs import export_run
from lct_tf.configuration.naming import folder_name
from lct_tf.configuration.resolving import configure, is_backbone
from lct_tf.data.loading import load_dataset
from lct_tf.errors import InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.models.pretrained.architectures import describe
from lct_tf.models.registry import is_pretrained
from lct_tf.options import plain_name
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import (
    CENTRAL,
    DataSettings,
    MethodSettings,
    ModelSettings,
    ReproductionSettings,
    StartSettings,
)
from lct_tf.settings.grid import REFERENCE, Cell
from lct_tf.settings.learning import FINAL_ROUNDS
from lct_tf.settings.running import CALIBRATIONS, SIMULATIONS


@dataclasses.dataclass(frozen=True)
class Trial:
    path: Path
    title: str = dataclasses.field(compare=False)
    given: dict[str, Any] = dataclasses.field(compare=False)
    needs: Sequence["Trial"] = dataclasses.field(compare=False)  # Such as its teacher's run.

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def input_error(self) -> InputError | None:
        """Returns the error from loading the dataset or checkpoint, if there is one."""
        try:
            load_dataset(DataSettings.pick(self.given | {"image_size": None}))
            if is_pretrained(model := self.given.get("model", ModelSettings.model)):
                describe(model)
        except InputError as error:
            return error
        return None

    def config(self) -> RunConfig:
        earlier = self.folder.config() if self.folder.holds_run() else None
        try:
            if (algorithm := MethodSettings.pick(self.given).algorithm) != CENTRAL:
                check_algorithm_name(algorithm)
            config, _ = configure(self._without_pending_start(), self.folder)
            teacher = self.given.get("teacher")
            if teacher and not self.needs and not is_backbone(teacher):
                RunFolder(teacher).config()
        except InputError as error:
            raise InputError(f"In {self.title}: {error}") from None
        self.folder.refuse_changes(earlier.changes_to(config) if earlier else [])
        return config

    def _without_pending_start(self) -> dict[str, Any]:
        """Returns the options, without --start if that run has not been trained yet."""
        if not self.needs or RunFolder(self.given.get("start", self.path)).holds_run():
            return self.given
        return {k: v for k, v in self.given.items() if k not in vars(StartSettings())}

    def rounds_done(self) -> int:
        return min(len(self.folder.metrics.read()), self.folder.checkpoints.latest_round())

    def is_done(self) -> bool:
        folder = self.folder
        return folder.holds_run() and self.rounds_done() == folder.config().settings.method.rounds

    def is_over(self) -> bool:
        return self.is_done() or self.folder.diverged_file.exists()

    def measure(self, name: str, workers: int | None) -> None:
        """Measures and stores the accuracy under a kind of quantization, unless it is known."""
        known = self.folder.measures()
        if name in known or name not in (*CALIBRATIONS, *SIMULATIONS):
            return
        if name in CALIBRATIONS:
            options = {"int8_calibration": name, "max_int8_drop": 1, "workers": workers}
            accuracy = export_run(self.path, **options).int8_accuracy
        else:
            accuracy = evaluate_run(self.path, simulate=name, workers=workers)["test_accuracy"]
        files.write_json(self.folder.measures_file, known | {name: 100 * accuracy})

    def score(self, name: str) -> float | None:
        """Returns a score in percent: the kept round's, or the median of the last rounds."""
        if name in (*CALIBRATIONS, *SIMULATIONS):
            return self.folder.measures().get(name)
        settings = self.folder.config().settings
        if settings.is_central or settings.scoring.keep == "best":
            return 100 * self.folder.kept_record()[f"test_{name}"]
        last = self.folder.metrics.read()[-FINAL_ROUNDS:]
        return 100 * statistics.median(record[f"test_{name}"] for record in last)


@dataclasses.dataclass(frozen=True)
class Store:
    wanted: ReproductionSettings
    cells: Sequence[Cell]

    @property
    def out(self) -> Path:
        return files.user_path(self.wanted.out)

    def trials(self, cell: Cell) -> list[Trial]:
        seeds = self.wanted.seeds or (1 if self.wanted.short else cell.paper_seeds)
        return [self._trial(cell, seed) for seed in range(seeds)]

    def begun(self, cell: Cell) -> list[Trial]:
        """Lists the cell's runs that have begun, including any beyond the current --seeds."""
        every = (self._trial(cell, seed) for seed in itertools.count())
        return list(itertools.takewhile(lambda trial: trial.folder.holds_run(), every))

    def scores(self, cell: Cell) -> list[float]:
        found = (trial.score(cell.score) for trial in self.begun(cell) if trial.is_done())
        return [score for score in found if score is not None]

    def _trial(self, cell: Cell, seed: int, waiting: tuple[str, ...] = ()) -> Trial:
        needs = {
            name: self._trial(self._referred(value, cell, waiting), seed, (*waiting, cell.row))
            for name, value in cell.options.items()
            if str(value).startswith(REFERENCE)
        }
        options = cell.options | {name: trial.path.name for name, trial in needs.items()}
        identity = sorted(options.items()), user_code.fingerprint(map(str, options.values()))
        name = folder_name(f"{cell.dataset[-20:]} {cell.model[-30:]} seed{seed}", identity, 10)
        given = options | {name: str(trial.path) for name, trial in needs.items()}
        dataset = self._copies.get(plain_name(cell.dataset), cell.dataset)
        return Trial(
            self.out / "runs" / name,
            f"{cell.row}, {cell.column}, seed {seed}",
            given | {"dataset": dataset, "seed": seed},
            [each for trial in needs.values() for each in (*trial.needs, trial)],
        )

    def _referred(self, value: str, cell: Cell, waiting: tuple[str, ...]) -> Cell:
        for other in self.cells:
            if (REFERENCE + other.row, other.column) == (value, cell.column):
                if other.row in waiting:
                    raise InputError(f"The row {other.row!r} needs its own run.")
                return other
        raise InputError(f"{cell.row!r} names {value}, and there is no such row.")

    @functools.cached_property
    def _copies(self) -> dict[str, str]:
        if not self.wanted.data:
            return {}
        if not (folder := files.user_path(self.wanted.data)).is_dir():
            raise InputError(f"--data={folder} is not a folder.")
        found = [path for path in folder.iterdir() if path.is_dir() or path.suffix == ".npz"]
        return {plain_name(path.stem): str(path) for path in sorted(found)}

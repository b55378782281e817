"""Trains the runs that a paper's table or figure needs, and writes both sets of results."""

import logging
from collections.abc import Sequence
from typing import Any

from lct_tf import files
from lct_tf.api.reproducing import cost, drawing
from lct_tf.api.reproducing.trials import Store, Trial
from lct_tf.api.training import run_trial
from lct_tf.backends.simulated import check_runner
from lct_tf.errors import InputError
from lct_tf.federated.compilation import choose_engine
from lct_tf.models.registry import is_pretrained
from lct_tf.options import accept
from lct_tf.report.reproduction import write_reproduction
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import REPRODUCE_OPTIONS, Execution, ReproductionSettings
from lct_tf.settings.grid import Cell, Grid, narrowed

_log = logging.getLogger(__name__)


def reproduce(grid: Grid, **options: Any) -> dict[str, Any]:
    """Reproduces a grid of experiments. Each option is a flag of `lct reproduce`."""
    given = accept(options, REPRODUCE_OPTIONS)
    wanted, execution = ReproductionSettings.pick(given), Execution.pick(given)
    check_runner(execution)
    running = vars(execution) | {"engine": choose_engine(execution.engine)}
    cells = [cell.shortened() if wanted.short else cell for cell in grid.cells()]
    store, chosen = Store(wanted, cells), narrowed(cells, wanted)
    configs = _configured(store, chosen)
    trains = grid.settings.figure != "counts"
    to_do = {t: config for t, config in configs.items() if trains and not t.is_over()}
    estimate = cost.estimate(to_do, execution)
    _log.info("%s", cost.in_words(estimate))

    out = RunFolder(store.out / (grid.name + "-short" * wanted.short))

    def summary(figure: str | None = None) -> dict[str, Any]:
        return {
            "title": grid.settings.title,
            "note": grid.settings.note,
            "short": wanted.short,
            "folder": None if wanted.estimate else str(out.path),
            "estimate": estimate,
            "figure": figure and str(out.path / "figure.svg"),
            "cells": [_outcome(cell, store) for cell in cells] if trains else [],
        }

    if wanted.estimate:
        return summary()
    with out.locked():
        for number, trial in enumerate(to_do, start=1):
            _log.info("\nRun %d of %d: %s.", number, len(to_do), trial.title)
            if all(each.is_done() for each in trial.needs):
                run_trial(trial.folder, trial.given | running)
                write_reproduction(out.path, summary())
            else:
                _log.warning("It is left out, since a run that it needs diverged.")
        for cell in chosen if trains else ():
            for trial in filter(Trial.is_done, store.trials(cell)):
                trial.measure(cell.score, execution.workers)
        if figure := drawing.figure(grid, store, configs, execution):
            files.write_bytes(out.path / "figure.svg", figure.encode(), files.SHARED)
        write_reproduction(out.path, final := summary(figure))
    return final


def _configured(store: Store, cells: Sequence[Cell]) -> dict[Trial, RunConfig]:
    """Configures the cells' runs, dependencies first. Cells whose inputs fail are skipped."""
    configs: dict[Trial, RunConfig] = {}
    why_not: dict[tuple[str, str], InputError | None] = {}
    for cell in cells:
        if (key := (cell.dataset, cell.model if is_pretrained(cell.model) else "")) not in why_not:
            why_not[key] = store.trials(cell)[0].input_error()
        for trial in () if why_not[key] else store.trials(cell):
            configs |= {t: t.config() for t in (*trial.needs, trial) if t not in configs}
    reasons = list(dict.fromkeys(str(error) for error in why_not.values() if error))
    advice = "A dataset may be given as a copy of that name in the --data folder."
    if not configs:
        raise InputError(f"What these cells need is not to be had. {reasons[0]} {advice}")
    for reason in reasons:
        _log.warning("Some cells stay empty. %s %s", reason, advice)
    return configs


def _outcome(cell: Cell, store: Store) -> dict[str, Any]:
    trials, scores = store.begun(cell), store.scores(cell)
    return {
        "row": cell.row,
        "column": cell.column,
        "best": max(scores, default=None),
        "mean": sum(scores) / len(scores) if scores else None,
        "paper": cell.paper,
        "paper_runs": cell.paper_seeds,
        "diverged": sum(trial.folder.diverged_file.exists() for trial in trials),
        "scores": scores,
        "runs": [str(trial.folder.path) for trial in trials if trial.is_done()],
    }

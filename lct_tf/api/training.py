"""Trains a model on local data, and exports it, for `lct federate` and `lct train`."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lct_tf import files, pipeline
from lct_tf.backends.simulated import Simulated, check_runner, running_workers
from lct_tf.configuration import guarantee, reopening
from lct_tf.configuration.naming import default_folder
from lct_tf.configuration.photographs import recipe_for
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.data.aliases import client_aliases, renamed
from lct_tf.data.loading import with_stored_dataset
from lct_tf.data.partitions import Partition
from lct_tf.errors import DivergenceError, InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.compilation import choose_engine
from lct_tf.federated.runner import Runner
from lct_tf.options import accept
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import upgraded
from lct_tf.runs.result import Result
from lct_tf.settings import (
    CENTRALLY,
    FEDERATE_OPTIONS,
    TRAIN_OPTIONS,
    Execution,
    ExportSettings,
    MethodSettings,
)
from lct_tf.stages.run import OnRound, Run
from lct_tf.stages.score_personal import score_personal

_log = logging.getLogger(__name__)


def federate(*, on_round: OnRound | None = None, **options: Any) -> Result:
    """Partitions, trains by rounds, evaluates, exports and reports. Resumes what is in `out`.

    Each option is a flag of `lct federate`, under the same name. `on_round` is called with each
    round's line of `metrics.jsonl`, once that round is saved.
    """
    given = accept(with_stored_dataset(options), FEDERATE_OPTIONS)
    check_algorithm_name(MethodSettings.pick(given).algorithm)
    return _run(given, on_round)


def train(*, on_round: OnRound | None = None, **options: Any) -> Result:
    """Works as `federate` does, on pooled images. Each option is a flag of `lct train`."""
    given = accept(with_stored_dataset(options), TRAIN_OPTIONS)
    if "epochs" in given:
        given["rounds"] = given.pop("epochs")
    return _run(given | CENTRALLY, on_round)


def _run(given: dict[str, Any], on_round: OnRound | None) -> Result:
    is_resumed = "out" in given and RunFolder(given["out"]).holds_run()
    recipe = None if is_resumed else recipe_for(given)
    with trained_run(given, on_round=on_round, recipe=recipe) as run:
        return pipeline.finish(run)


@contextlib.contextmanager
def trained_run(
    given: dict[str, Any],
    shared_runner: Runner | None = None,
    tests_kept_rounds_only: bool = False,
    on_round: OnRound | None = None,
    recipe: str | None = None,
) -> Iterator[Run]:
    """Trains a run and yields it, with its folder still locked and its workers running."""
    execution, _ = Execution.pick(given), ExportSettings.pick(given)
    check_runner(execution)
    if execution.ray_address and given.get("unlabelled"):
        raise InputError("--unlabelled images stay on this machine, so leave out --ray_address.")
    engine = choose_engine(execution.engine)
    folder = RunFolder(execution.out or default_folder(configure(given, recipe=recipe)[0]))
    config, dataset = configure(given, folder, recipe)
    if folder.path.resolve() == Path(config.settings.data.dataset).resolve():
        raise InputError(f"--out={folder.path} is the dataset's own folder. Choose another.")
    guarantee.check(folder, config, dataset)
    with upgraded(folder), contextlib.ExitStack() as stack:
        trains = folder.checkpoints.latest_round() < config.settings.method.rounds
        runner = shared_runner or stack.enter_context(
            running_workers(config.settings, execution, trains)
        )
        division = functools.cache(lambda: divide(dataset, config.settings))

        def begin() -> tuple[RunConfig, Partition]:
            noted = dataclasses.replace(config, notes=tuple(division().warnings))
            return noted, renamed(division().partition, client_aliases(dataset))

        def connect(*_: object) -> Simulated:
            reopening.record(folder, dataset, division().history if is_new else None)
            return Simulated(runner, folder, dataset, folder.partition())

        is_new = not folder.holds_run()
        run = pipeline.open_run(folder, config, given | {"on_round": on_round}, begin, connect)
        run.engine, run.tested_rounds = engine, "kept" if tests_kept_rounds_only else "regular"
        pipeline.train_model(run)
        yield run


def run_trial(
    folder: RunFolder,
    given: dict[str, Any],
    runner: Runner | None = None,
    tests_kept_rounds_only: bool = False,
    scores_clients: bool = False,
) -> bool:
    """Trains one run of many. If it diverges, notes that in its folder and returns False."""
    if not folder.diverged_file.exists():
        try:
            with trained_run(given | {"out": folder.path}, runner, tests_kept_rounds_only) as run:
                if scores_clients:
                    score_personal(run, is_compared=True)
                return True
        except DivergenceError as error:
            files.write_bytes(folder.diverged_file, f"{error}\n".encode())
    _log.warning("%s diverged.", folder.path)
    return False

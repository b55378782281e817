"""The main job: from images to a run folder with a checked model."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.api import machinery, reopening
from lct_tf.api.assembly import Run, assemble, refitted
from lct_tf.api.configuration import configure, default_folder
from lct_tf.api.division import divide
from lct_tf.api.finishing import finish_run
from lct_tf.api.personalizing import personalize
from lct_tf.api.result import Result
from lct_tf.api.starting import first_weights
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import with_stored_dataset
from lct_tf.errors import DivergenceError, InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.runner import Runner
from lct_tf.options import accept
from lct_tf.report.tables import write_csv
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import (
    CENTRALLY,
    FEDERATE_OPTIONS,
    TRAIN_OPTIONS,
    Execution,
    ExportSettings,
    MethodSettings,
)
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


def federate(**options: Any) -> Result:
    """Partitions, trains by rounds, evaluates, exports and reports. Resumes what is in `out`.

    Each option is a flag of `lct federate`, under the same name.
    """
    given = accept(with_stored_dataset(options), FEDERATE_OPTIONS)
    check_algorithm_name(MethodSettings.pick(given).algorithm)
    return _run(given)


def train(**options: Any) -> Result:
    """As `federate`, but on all images at once. Each option is a flag of `lct train`."""
    given = accept(with_stored_dataset(options), TRAIN_OPTIONS)
    if "epochs" in given:
        given["rounds"] = given.pop("epochs")
    return _run(given | CENTRALLY)


def _run(given: dict[str, Any]) -> Result:
    export = ExportSettings.pick(given)
    with trained_run(given) as run:
        if run.config.settings.scoring.personalize:
            personalize(run)
        return finish_run(run.folder, run.dataset, run.runner, export)


@contextlib.contextmanager
def trained_run(
    given: dict[str, Any],
    shared_runner: Runner | None = None,
    tests_kept_rounds_only: bool = False,
    parent: RunFolder | None = None,
) -> Iterator[Run]:
    """The run after its last round, with its folder locked and its workers still there."""
    execution = Execution.pick(given)
    machinery.check_runner(execution)
    engine = machinery.choose_engine(execution.engine)
    folder = RunFolder(execution.out or default_folder(configure(given)[0]))
    config, dataset = configure(given, folder, parent)
    if folder.path.resolve() == Path(config.settings.data.dataset).resolve():
        raise InputError(f"--out={folder.path} is the dataset's own folder. Choose another.")
    with folder.locked(), contextlib.ExitStack() as stack:
        is_new = not folder.holds_run()
        checkpoint = _begin_or_resume(folder, config, dataset, parent)
        trains = not checkpoint or checkpoint.round < config.settings.method.rounds
        try:
            runner = shared_runner or stack.enter_context(
                machinery.running_workers(config, dataset, execution, trains)
            )
            run = Run(folder, config, dataset, folder.partition(), runner, engine)
            weights = _weights_to_go_on_from(run, checkpoint) if trains else None
            federation = assemble(run, weights) if trains else None
        except InputError:
            if is_new:
                folder.discard()
            raise
        if federation:
            from lct_tf.federated.rounds import Loop, run_rounds

            refit = functools.partial(refitted, run, federation)
            run_rounds(
                federation,
                checkpoint or federation.start(weights),
                Loop(folder, execution, engine, refit, tests_kept_rounds_only),
            )
        yield run


def run_trial(
    folder: RunFolder,
    given: dict[str, Any],
    runner: Runner | None = None,
    tests_kept_rounds_only: bool = False,
) -> bool:
    """Trains one run of many. If it diverges, that is noted in its folder, and the answer is no."""
    if not folder.diverged_file.exists():
        try:
            with trained_run(given | {"out": folder.path}, runner, tests_kept_rounds_only):
                return True
        except DivergenceError as error:
            files.write_bytes(folder.diverged_file, f"{error}\n".encode())
    _log.warning("%s diverged.", folder.path)
    return False


def _weights_to_go_on_from(run: Run, checkpoint: Checkpoint | None) -> Arrays | None:
    """None for a model that starts at random, and has its usual widths."""
    from lct_tf.federated.plan import global_weights

    config = run.config
    if not config.starts_trained:
        return None
    if checkpoint:
        return global_weights(checkpoint.state)
    machinery.install(run.runner, run.dataset, config.model_spec)
    files.write_arrays(
        run.folder.start_file, weights := first_weights(config, run.partition, run.runner)
    )
    return weights


def _begin_or_resume(
    folder: RunFolder, config: RunConfig, dataset: Dataset, parent: RunFolder | None
) -> Checkpoint | None:
    if folder.holds_run():
        checkpoint = resume(folder, config)
        reopening.record_splits(folder, dataset)
        return checkpoint
    division = divide(dataset, config.settings, parent)
    folder.create(dataclasses.replace(config, notes=tuple(division.warnings)), division.partition)
    division.history.write(folder.splits_file)
    if dataset.skipped:
        write_csv(folder.skipped_table, ("file", "reason"), dataset.skipped)
    _log.info("%s", introduction(folder, config))
    return None


def resume(folder: RunFolder, config: RunConfig) -> Checkpoint | None:
    settings, unit = config.settings, config.settings.round_name
    if changes := folder.config().changes_to(config):
        raise InputError(
            f"{folder.path} holds a different run: {'; '.join(changes)}. Choose another --out."
        )
    checkpoint = folder.checkpoints.latest()
    done = checkpoint.round if checkpoint else 0
    if done > settings.method.rounds:
        raise InputError(
            f"--{unit}s={settings.method.rounds}, but {folder.path} has already finished {done}."
        )
    folder.save_config(config)
    _log.info("Resuming %s after %s %d of %d.", folder.path, unit, done, settings.method.rounds)
    return checkpoint


def introduction(folder: RunFolder, config: RunConfig) -> str:
    settings, training = config.settings, config.settings.training
    data = f"{config.training_images:,} training images of {config.dataset_name}"
    length = f"{settings.method.rounds} {settings.round_name}s"
    if not settings.is_central:
        data += f" at {settings.partition.clients:,} clients ({settings.partition.partition})"
        length += (
            f" of {settings.method.clients_per_round} clients,"
            f" {training.local_epochs:g} local epochs"
        )
    return (
        f"{folder.path}: {config.model_name} on {data}.\n"
        f"{length}, batch {training.batch_size}, "
        f"{training.optimizer} at {settings.schedule.learning_rate:g}."
    )

"""Runs the stages that `federate`, `train` and `serve` share, on any backend."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

from lct_tf.configuration.introduction import introduce
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError, LctError
from lct_tf.federated.backend import Backend
from lct_tf.federated.plan import global_weights
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.result import Result
from lct_tf.settings import Execution, ExportSettings
from lct_tf.settings.compatibility import check_compatibility
from lct_tf.stages.calibrate import calibrate
from lct_tf.stages.checked_files import calibration, checked_files
from lct_tf.stages.export import conclude, save_export
from lct_tf.stages.fit_rule import with_rule
from lct_tf.stages.held_out_sites import held_out_sites
from lct_tf.stages.personalize import personalize
from lct_tf.stages.rule_options import check_target
from lct_tf.stages.run import Run
from lct_tf.stages.score_personal import score_personal
from lct_tf.stages.solve_head import solve_first, solve_head
from lct_tf.stages.teacher import teach
from lct_tf.stages.train import train
from lct_tf.stages.vae import train_vae
from lct_tf.stages.warm_start import warm_start

_log = logging.getLogger(__name__)


def open_run(
    folder: RunFolder,
    config: RunConfig,
    given: Mapping[str, Any],
    begin: Callable[[], tuple[RunConfig, Partition]],
    connect: Callable[[RunConfig, Partition], Backend],
) -> Run:
    """Resumes the run in a locked folder under `config`, or creates the one that `begin` gives."""
    if (on_round := given.get("on_round")) is not None and not callable(on_round):
        raise InputError(f"on_round must be a function, not {on_round!r}.")
    if is_new := not folder.holds_run():
        config, partition = begin()
        folder.create(config, partition)
        introduce(folder, config, partition.client_sizes)
    checkpoint = None if is_new else _resume(folder, config)
    return Run(
        folder,
        config,
        connect(config, folder.partition()),
        execution=Execution.pick(given),
        export=ExportSettings.pick(given),
        checkpoint=checkpoint,
        listeners=[on_round] if on_round else [],
        is_new=is_new,
    )


def train_model(run: Run) -> None:
    """Trains a run through its last round. A new run whose input is refused is deleted."""
    try:
        for stage in check_target, warm_start, _compile_round, teach, train_vae:
            stage(run)
    except InputError:
        if run.is_new:
            run.folder.discard()
        raise
    for stage in solve_first, train, solve_head, score_personal:
        stage(run)


def finish(run: Run) -> Result:
    personalize(run)
    return export(run)


def export(run: Run) -> Result:
    """Calibrates, converts and checks every file, and only then writes them."""
    from lct_tf.report.page import write_report

    folder, kept = run.folder, run.folder.kept_checkpoint()
    folder.history(), folder.privacy()  # A damaged record is refused before any work.
    try:
        held_out = held_out_sites(run)
        weights = with_rule(run, global_weights(kept.state))
        float_model = run.call(Worker.float_model, weights)
        ranges = calibrate(run, weights, float_model, calibration(folder, run.export))
        checked = checked_files(run, weights, float_model, ranges)
    except LctError:
        with contextlib.suppress(InputError):
            write_report(folder)
        raise
    result = save_export(run, checked, held_out)
    conclude(run, checked)
    return result


def _compile_round(run: Run) -> None:
    """Compiles the round before any teacher or VAE is trained, to fail fast."""
    if run.has_training_left:
        features = run.training[1].traits.features
        check_compatibility(run.config.settings, run.config.image_shape, features)


def _resume(folder: RunFolder, config: RunConfig) -> Checkpoint | None:
    settings, unit = config.settings, config.settings.round_name
    folder.refuse_changes(folder.config().changes_to(config))
    checkpoint = folder.checkpoints.latest()
    done = checkpoint.round if checkpoint else 0
    if done > settings.method.rounds:
        raise InputError(
            f"--{unit}s={settings.method.rounds}, but {folder.path} has already finished {done}."
        )
    folder.save_config(config)
    _log.info("Resuming %s after %s %d of %d.", folder.path, unit, done, settings.method.rounds)
    return checkpoint

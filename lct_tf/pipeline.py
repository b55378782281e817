"""The one path that `federate`, `train` and `serve` take, whichever backend has the clients."""

import logging
from collections.abc import Callable

from lct_tf.errors import InputError
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.result import Result
from lct_tf.settings.compatibility import check_compatibility, without_effect
from lct_tf.stages.export import export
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

Stage = Callable[[Run], None]


def compile_round(run: Run) -> None:
    """Comes early, so that a slip does not wait for a teacher or a VAE."""
    if run.has_training_left:
        check_compatibility(
            run.config.settings, run.config.image_shape, run.training[1].traits.features
        )


PREPARATION: tuple[Stage, ...] = check_target, warm_start, compile_round, teach, train_vae
TRAINING: tuple[Stage, ...] = solve_first, train, solve_head, score_personal


def train_model(run: Run, is_new: bool) -> None:
    """Takes a run through its last round. A new one that proves impossible leaves nothing."""
    try:
        for stage in PREPARATION:
            stage(run)
    except InputError:
        if is_new:
            run.folder.discard()
        raise
    for stage in TRAINING:
        stage(run)


def finish(run: Run) -> Result:
    personalize(run)
    return export(run)


def resume(folder: RunFolder, config: RunConfig) -> Checkpoint | None:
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


def introduce(folder: RunFolder, config: RunConfig) -> None:
    settings, training = config.settings, config.settings.training
    data = f"{config.training_images:,} training images of {config.dataset_name}"
    length = f"{settings.method.rounds} {settings.round_name}s"
    if not settings.is_central:
        if not config.on_phones:
            data += f" at {settings.partition.clients:,} clients ({settings.partition.partition})"
        epochs = settings.epochs_a_round
        length += f" of {settings.method.clients_per_round} clients, {epochs:g} local epochs"
    rate = f"{training.optimizer} at {settings.schedule.learning_rate:g}"
    _log.info("%s: %s on %s.", folder.path, config.model_name, data)
    if settings.method.only_solves:
        _log.info("One round, which solves the last layer.")
    elif settings.method.algorithm == "muon":
        _log.info("%s, Muon at the server at %g.", length, training.server_learning_rate)
    else:
        _log.info("%s, batch %d, %s.", length, training.batch_size, rate)
    if config.advice:
        _log.info("%s", config.advice)
    for warning in without_effect(settings, config.given):
        _log.warning("%s", warning)

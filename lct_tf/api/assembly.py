"""Getting a federation ready for its first round: the plan, and all else that its clients need."""

import dataclasses
import logging
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lct_tf import files, seeds
from lct_tf.api import machinery
from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.federated.runner import Runner
from lct_tf.models.registry import VAE
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.federated.federation import Federation
    from lct_tf.federated.plan import RoundPlan
    from lct_tf.federated.simulation import Simulation

_log = logging.getLogger(__name__)

_VAE_SETTINGS = {"algorithm": VAE, "optimizer": "adam", "learning_rate": 0.003, "batch_size": 32}
_SHOWN_CLASSES, _SHOWN_SAMPLES = 20, 4


class Run(NamedTuple):
    folder: RunFolder
    config: RunConfig
    dataset: Dataset
    partition: Partition
    runner: Runner
    engine: str


def assemble(run: Run) -> "Simulation":
    settings, model = run.config.settings, run.config.model_spec
    plan = machinery.round_plan(run.engine, settings, model)
    from lct_tf.federated.exporting import Exporter
    from lct_tf.federated.holdings import Holdings
    from lct_tf.federated.simulation import Simulation
    from lct_tf.federated.worker import Worker

    check_plan(plan, run.config)
    holdings = Holdings(
        run.partition,
        settings,
        vae_weights=_trained_vae(run) if settings.extra_data.top_up else None,
        teacher_logits=_teacher_logits(run) if settings.extra_data.teacher else None,
    )
    machinery.install(run.runner, run.dataset, model, plan)
    private_weights: Arrays = {}
    trainable, seed = None, settings.method.seed
    if name := plan.traits.private_model:
        call = (seed + 1) % 2**32, model.named(name)
        [private_weights] = run.runner.map(Worker.initial_weights, [call])
    if settings.method.client_runtime == "litert":
        _log.info("Making the trainable model for the clients.")
        [weights] = run.runner.map(Worker.initial_weights, [(seed,)])
        exporter = Exporter.at_clients(run.runner, run.config, run.partition, weights)
        trainable = exporter.export("trainable")
    shared = math.prod(model.image_shape) * sum(len(part.labels) for part in holdings.shared)
    return Simulation(
        *(plan, run.runner, settings, run.partition, holdings, run.dataset.labels),
        shared_bytes=shared,
        private_weights=private_weights,
        trainable=trainable,
    )


def check_plan(plan: "RoundPlan", config: RunConfig) -> None:
    settings = config.settings
    if plan.traits.needs_teacher != bool(settings.extra_data.teacher):
        raise InputError("--teacher and --algorithm=distill go together: each needs the other.")
    if settings.method.solve_head and not plan.traits.has_head:
        raise InputError("--solve_head needs a model whose last layer is a dense one named head.")


def refitted(run: Run, federation: "Federation", weights: Arrays) -> "Federation":
    """For a model that has lost heads."""
    _log.info("The pruned model has %s parameters.", f"{sum(w.size for w in weights.values()):,}")
    model = run.config.model_spec.fitted_to(weights)
    plan = machinery.round_plan(run.engine, run.config.settings, model)
    machinery.install(run.runner, run.dataset, model, plan)
    return dataclasses.replace(federation, plan=plan)


def _teacher_logits(run: Run) -> np.ndarray:
    """Kept in the run's folder, so that resuming does not depend on the teacher's."""
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.worker import Worker

    if stored := run.folder.arrays(run.folder.teacher_file):
        return stored["logits"]
    teacher = RunFolder(str(run.config.settings.extra_data.teacher))
    check_teacher(run.config, run.partition)
    weights, seed = global_weights(teacher.kept_checkpoint().state), run.config.settings.method.seed
    _log.info("Asking the teacher about %s images.", f"{len(run.partition.train):,}")
    machinery.install(run.runner, run.dataset, teacher.config().model_spec)
    shares = (run.partition.share(n, seed) for n in range(len(run.partition.client_names)))
    logits = np.concatenate(list(run.runner.map(Worker.own_logits, ((weights, s) for s in shares))))
    files.write_arrays(run.folder.teacher_file, {"logits": logits})
    return logits


def teacher_of(ours: RunConfig) -> RunFolder:
    teacher = RunFolder(str(ours.settings.extra_data.teacher))
    theirs = teacher.config()
    if theirs.class_names != ours.class_names:
        raise InputError(f"The teacher {teacher.path} knows other classes than this data has.")
    if theirs.image_shape != ours.image_shape:
        raise InputError(
            f"The teacher {teacher.path} takes images of {theirs.image_shape}, "
            f"and these are {ours.image_shape}."
        )
    return teacher


def check_teacher(ours: RunConfig, partition: Partition) -> None:
    teacher = teacher_of(ours)
    theirs = teacher.config()
    if theirs.data_fingerprint != ours.data_fingerprint:
        return
    if ours.settings.aggregation.is_private:
        raise InputError(
            "A teacher that was trained on these images would void --noise_multiplier."
        )
    if seen := np.isin(partition.test, teacher.partition().train).sum():
        raise InputError(
            f"The teacher {teacher.path} was trained on {seen:,} of this run's test images. "
            "Give both runs the same --seed and splits."
        )
    if np.isin(partition.validation, teacher.partition().train).any():
        _log.warning("The teacher was trained on validation images, whose scores will flatter.")


def _trained_vae(run: Run) -> Arrays:
    """Its rounds come first, and resume from checkpoints of their own."""
    from lct_tf.federated.holdings import Holdings
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.simulation import Simulation

    main, folder = run.config.settings, RunFolder(run.folder.vae_folder)
    same = {name: main.values()[name] for name in ("seed", "clients_per_round", "local_epochs")}
    settings = Settings.pick(_VAE_SETTINGS | same | {"rounds": main.extra_data.vae_rounds})
    checkpoint = folder.checkpoints.latest()
    if not checkpoint or checkpoint.round < settings.method.rounds:
        _log.info("Training the VAE for %d rounds.", settings.method.rounds)
        model = run.config.model_spec.named(VAE)
        plan = machinery.round_plan(run.engine, settings, model)
        machinery.install(run.runner, run.dataset, model, plan)
        holdings = Holdings(run.partition, settings)
        federation = Simulation(
            plan, run.runner, settings, run.partition, holdings, run.dataset.labels
        )
        with folder.locked():
            checkpoint = checkpoint or federation.start()
            folder.metrics.rewind(checkpoint.round)
            while checkpoint.round < settings.method.rounds:
                checkpoint, record = federation.run_round(checkpoint)
                folder.metrics.append(record)
                folder.checkpoints.save(checkpoint)
    weights = global_weights(checkpoint.state)
    _save_samples(run, weights)
    return weights


def _save_samples(run: Run, vae_weights: Arrays) -> None:
    from lct_tf.models.vae import generate

    labels = np.flatnonzero(run.partition.class_shares)[:_SHOWN_CLASSES]
    random = seeds.generator(run.config.settings.method.seed, "samples")
    flat = generate(vae_weights, labels.repeat(_SHOWN_SAMPLES), random)
    images = flat.reshape(len(labels), _SHOWN_SAMPLES, *run.config.image_shape)
    files.write_arrays(run.folder.samples_file, {"images": images, "labels": labels})

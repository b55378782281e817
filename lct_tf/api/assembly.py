"""Getting a federation ready for its first round: the plan, and all else that its clients need."""

import dataclasses
import logging
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lct_tf import files, seeds
from lct_tf.api import machinery, teaching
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


def assemble(run: Run, weights: Arrays | None = None) -> "Simulation":
    """For a model that is as wide as any `weights` that it is to go on from."""
    settings, model = run.config.settings, run.config.model_spec
    if weights:
        model = model.fitted_to(weights)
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
        [random] = run.runner.map(Worker.initial_weights, [(seed,)])
        exporter = Exporter.at_clients(run.runner, run.config, run.partition, random)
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
    from lct_tf.api.training import trained_run

    if stored := run.folder.arrays(run.folder.teacher_file):
        return stored["logits"]
    teacher = RunFolder(name := str(run.config.settings.extra_data.teacher))
    if teaching.is_backbone(name):
        teacher = RunFolder(run.folder.teacher_folder)
        own = {"out": teacher.path, "engine": "direct", "progress": False}
        with trained_run(teaching.backbone_options(run.config) | own, run.runner, True, run.folder):
            pass
    return teaching.teacher_logits(run, teacher)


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

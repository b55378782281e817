"""A teacher's answers for a run's images, and whether that teacher may be used."""

import dataclasses
import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from lct_tf import files
from lct_tf.api import machinery
from lct_tf.api.lineage import resized
from lct_tf.data.dataset import Dataset
from lct_tf.errors import InputError
from lct_tf.models.registry import is_pretrained
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from lct_tf.api.assembly import Run

_log = logging.getLogger(__name__)


def is_backbone(teacher: str | None) -> bool:
    """As against a run. It gets a head for our classes first."""
    if not teacher or RunFolder(teacher).partition_file.exists():
        return False
    return is_pretrained(teacher)


def backbone_options(config: RunConfig) -> dict[str, Any]:
    """Of the run that trains that head, at the same clients."""
    settings = config.settings
    shared = vars(settings.data) | vars(settings.splits) | vars(settings.partition)
    shared = {name: value for name, value in shared.items() if value is not None}
    shared.pop("image_size", None)
    own = {"model": settings.extra_data.teacher, "head_only": True, "seed": settings.method.seed}
    return shared | own | {"clients_per_round": str(settings.partition.clients)}


def teacher_logits(run: "Run", teacher: RunFolder) -> np.ndarray:
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.worker import Worker

    dataset, seed = check_teacher(teacher, run.config, run.dataset), run.config.settings.method.seed
    weights = global_weights(teacher.kept_checkpoint().state)
    _log.info("Asking the teacher about %s images.", f"{len(run.partition.train):,}")
    machinery.install(run.runner, dataset, teacher.config().model_spec)
    shares = (run.partition.share(n, seed) for n in range(len(run.partition.client_names)))
    logits = np.concatenate(list(run.runner.map(Worker.own_logits, ((weights, s) for s in shares))))
    files.write_arrays(run.folder.teacher_file, {"logits": logits})
    return logits


def check_teacher(teacher: RunFolder, ours: RunConfig, dataset: Dataset) -> Dataset:
    """Gives our images as the teacher takes them."""
    if (size := teacher.config().image_shape[:2]) != dataset.image_shape[:2]:
        dataset = resized(dataset, ours.settings.data, size[0])
    check_fit(teacher, dataclasses.replace(ours, image_shape=dataset.image_shape))
    return dataset


def check_fit(teacher: RunFolder, ours: RunConfig) -> None:
    theirs = teacher.config()
    if theirs.class_names != ours.class_names:
        raise InputError(f"The teacher {teacher.path} knows other classes than this data has.")
    if theirs.image_shape != ours.image_shape:
        raise InputError(
            f"The teacher {teacher.path} takes images of {theirs.image_shape}, "
            f"and these are {ours.image_shape}."
        )

"""Prepares a run's first weights from a pre-trained model or from an earlier run."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from lct_tf import files, seeds, trees
from lct_tf.data.names import listed
from lct_tf.errors import InputError
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import gradients
from lct_tf.federated.worker import Worker
from lct_tf.models import pruning
from lct_tf.models.pretrained.backbones import read_backbone
from lct_tf.models.pretrained.files import read_tensors
from lct_tf.models.pretrained.fitting import fitted
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.stages.run import Run
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

# These are norms of one class's weights in the head. Gradient descent leaves them near 2.
_LARGEST_HEAD_NORM, _USUAL_HEAD_NORM = 10, 2


def warm_start(run: Run) -> None:
    """Writes `start.npz`, pruned if that is asked for."""
    config, backend, start = run.config, run.backend, run.config.settings.start
    if run.checkpoint or not config.starts_trained:
        return
    backend.load(run.job)
    if start.start:
        theirs = global_weights((folder := RunFolder(start.start)).kept_checkpoint().state)
        like = run.call(Worker.initial_weights, config.model_spec.fitted_to(theirs))
        weights = _carried_over(folder, theirs, like, config)
    elif backbone := config.settings.model.backbone:
        weights = run.call(Worker.initial_weights, None, None, read_backbone(backbone))
    else:
        tensors = read_tensors(name := config.settings.model.model)
        weights = fitted(name, tensors, run.call(Worker.initial_weights))
    weights = _pruned(run, weights) if start.prune_share else weights
    files.write_arrays(run.folder.start_file, weights)


def _pruned(run: Run, weights: Arrays) -> Arrays:
    if not (head_widths := run.call(Worker.head_widths, weights)):
        name = run.config.model_name
        raise InputError(f"--prune_share needs a model with encoders, and {name} has none.")
    share = run.config.settings.start.prune_share
    smaller = pruning.pruned(weights, head_widths, share, _importance(run, weights))
    sizes = (f"{sum(each.size for each in arrays.values()):,}" for arrays in (weights, smaller))
    _log.info("Pruned from %s to %s parameters.", *sizes)
    return smaller


def _carried_over(folder: RunFolder, theirs: Arrays, like: Arrays, config: RunConfig) -> Arrays:
    by_name = {path.partition("/")[2]: values for path, values in theirs.items()}
    known, wanted = folder.config().class_names, config.class_names
    if known != wanted and "head.kernel" not in by_name:
        raise InputError("--start with other classes needs a model whose last layer is named head.")
    weights = {}
    for path, ours in like.items():
        name = path.partition("/")[2]
        is_regrouped = known != wanted and name.startswith("head.")
        values = by_name[name]
        weights[path] = _for_classes(values, known, wanted) if is_regrouped else values
        if weights[path].shape != ours.shape:
            raise InputError(
                f"The weights of {folder.path} do not fit at {name}. It took images of "
                f"{folder.config().image_shape}, and these are {config.image_shape}."
            )
    added = [name for name in wanted if name not in known]
    with_added = f", with the new classes {listed(added, 5)}" * bool(added)
    _log.info("Starting from %s%s.", folder.path, with_added)
    return weights if config.settings.model.head_only else _with_trainable_head(weights)


def _for_classes(values: np.ndarray, known: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Keeps the known classes' parts of the head's kernel or bias. A new class starts blank."""
    blank = np.zeros_like(values[..., :1]) if values.ndim > 1 else values.mean(keepdims=True)
    positions = [known.index(name) if name in known else -1 for name in wanted]
    return np.concatenate([values, blank], axis=-1)[..., positions]


def _with_trainable_head(weights: Arrays) -> Arrays:
    """Scales a solved head down, which changes no answer.

    It was solved under BatchNorm's moving statistics. Training uses each batch's, under which the
    features can be a hundred times larger, and so would the loss be.
    """
    kernel = weights.get("trainable/head.kernel")
    if kernel is None or (norm := np.linalg.norm(kernel, axis=0).mean()) <= _LARGEST_HEAD_NORM:
        return weights
    factor = np.float32(_USUAL_HEAD_NORM / norm)
    head = weights.keys() & {"trainable/head.kernel", "trainable/head.bias"}
    return weights | {path: weights[path] * factor for path in head}


def _importance(run: Run, weights: Arrays) -> Callable[[str], np.ndarray]:
    importance, seed = run.config.settings.start.importance, run.config.settings.method.seed
    if importance == "random":
        return lambda path: seeds.generator(seed, path).rand(*weights[path].shape)
    if importance == "taylor":
        answers = run.backend.gather(gradients.TASK, {"weights": weights})
        summed = trees.branch(trees.total(each for _, each in answers), "message")
        return lambda path: np.abs(weights[path] * summed[path])
    return lambda path: np.abs(weights[path]) ** (2 if importance == "l2" else 1)

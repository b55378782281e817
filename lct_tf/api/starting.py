"""The weights that a run starts from, where they are not random: a checkpoint's, or a run's."""

import logging
from collections.abc import Callable

import numpy as np

from lct_tf import seeds, trees
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.federated.runner import Runner
from lct_tf.models import pruning
from lct_tf.models.pretrained.files import read_tensors
from lct_tf.models.pretrained.fitting import fitted
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

# The length of a class's weights in the head. Gradient descent leaves it near 2.
_LARGEST_HEAD_NORM, _USUAL_HEAD_NORM = 10, 2


def first_weights(config: RunConfig, partition: Partition, runner: Runner) -> Arrays:
    """Of a run that starts trained. For Taylor importance the workers must hold its images."""
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.worker import Worker

    start, spec, seed = config.settings.start, config.model_spec, config.settings.method.seed
    if start.start:
        folder = RunFolder(start.start)
        theirs = global_weights(folder.kept_checkpoint().state)
        [like] = runner.map(Worker.initial_weights, [(seed, spec.fitted_to(theirs))])
        weights = _carried_over(folder, theirs, like, config)
    else:
        tensors = read_tensors(config.settings.model.model)
        [like] = runner.map(Worker.initial_weights, [(seed, spec)])
        weights = fitted(config.settings.model.model, tensors, like)
    if not start.prune_share:
        return weights
    [head_widths] = runner.map(Worker.head_widths, [(weights,)])
    if not head_widths:
        raise InputError(
            f"--prune_share needs a model with encoders, and {config.model_name} has none."
        )
    worth_of = _worth(weights, config, partition, runner)
    smaller = pruning.pruned(weights, head_widths, start.prune_share, worth_of)
    sizes = (f"{sum(each.size for each in arrays.values()):,}" for arrays in (weights, smaller))
    _log.info("Pruned from %s to %s parameters.", *sizes)
    return smaller


def _carried_over(folder: RunFolder, theirs: Arrays, like: Arrays, config: RunConfig) -> Arrays:
    by_name = {path.partition("/")[2]: values for path, values in theirs.items()}
    has_new_head = folder.config().class_names != config.class_names
    if has_new_head and "head.kernel" not in by_name:
        raise InputError("--start with other classes needs a model whose last layer is named head.")
    weights = {}
    for path, ours in like.items():
        name = path.partition("/")[2]
        is_new = has_new_head and name.startswith("head.")
        weights[path] = np.zeros_like(ours) if is_new else by_name[name]
        if weights[path].shape != ours.shape:
            raise InputError(
                f"The weights of {folder.path} do not fit at {name}. It took images of "
                f"{folder.config().image_shape}, and these are {config.image_shape}."
            )
    _log.info("Starting from %s%s.", folder.path, ", with a new head" * has_new_head)
    return weights if config.settings.model.head_only else _with_trainable_head(weights)


def _with_trainable_head(weights: Arrays) -> Arrays:
    """Scales a solved head down, which changes no answer.

    It was solved under BatchNorm's moving statistics. Training uses each batch's, under which the
    features can be a hundred times larger, and so would the loss be.
    """
    kernel = weights.get("trainable/head.kernel")
    if kernel is None or (norm := np.linalg.norm(kernel, axis=0).mean()) <= _LARGEST_HEAD_NORM:
        return weights
    factor = np.float32(_USUAL_HEAD_NORM / norm)
    return weights | {
        path: values * factor
        for path, values in weights.items()
        if path in ("trainable/head.kernel", "trainable/head.bias")
    }


def _worth(
    weights: Arrays, config: RunConfig, partition: Partition, runner: Runner
) -> Callable[[str], np.ndarray]:
    from lct_tf.federated.calibration import calibration_shares
    from lct_tf.federated.worker import Worker

    importance, seed = config.settings.start.importance, config.settings.method.seed
    if importance == "random":
        return lambda path: seeds.generator(seed, path).rand(*weights[path].shape)
    if importance == "taylor":
        calls = ((weights, share) for share in calibration_shares(partition, seed))
        gradients = trees.total(runner.map(Worker.gradients, calls))
        return lambda path: np.abs(weights[path] * gradients[path])
    return lambda path: np.abs(weights[path]) ** (2 if importance == "l2" else 1)

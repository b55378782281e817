"""Calibrates the kept model's confidence before export, and chooses its operating point."""

import logging
import math
from typing import Any

import numpy as np

from lct_tf import seeds, trees
from lct_tf.errors import InputError
from lct_tf.evaluation import confidence
from lct_tf.export.interpreter import PLAIN_TESTS, passed_plain_tests
from lct_tf.federated.backend import scorer_of
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks import confidence as asking
from lct_tf.federated.tasks import feature_sums, score, thumbnail_sums
from lct_tf.stages.rule_options import (
    FEWEST_VALIDATION_IMAGES,
    check_target,
    rule_options,
    untrained_classes,
)
from lct_tf.stages.run import Run
from lct_tf.training.solved_head import without_classes
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

_FEWEST_FOR_A_GAUSSIAN, _MOST_CLIENTS = 30, 200
_UNVALIDATED_LIMIT = 6  # Times the training images' mean distance. About 1% of new ones lie beyond.


def with_rule(run: Run, weights: Arrays, tells_unfamiliar: bool = True) -> Arrays:
    """Returns the weights as they are exported, together with their rule."""
    check_target(run)
    run.backend.load(run.job)
    names, options = run.config.class_names, rule_options(run.folder, run.export)
    aggregation = run.config.settings.aggregation
    share = options["unfamiliar_share"] * tells_unfamiliar
    rule: dict[str, Any] = options | {"images": 0, "scale": np.float32(1)}
    if aggregation.privacy_flag:  # No count without noise may reach the file.
        return _joined(weights, rule | {"plain_tests": dict.fromkeys(PLAIN_TESTS * bool(share), 1)})
    # The Gaussians' sums would get past a bound on updates.
    gaussians = _gaussians(run, weights) if share and not aggregation.is_guarded else {}
    fitted, least = trees.flatten({"gaussians": gaussians}), 0
    sums = _summed(run, weights, fitted)
    if (images := _images(sums)) >= FEWEST_VALIDATION_IMAGES or options["target"]:
        rule |= {"images": images, "scale": confidence.best_scale(sums["losses"], images)}
    elif share:
        sums, least = _summed(run, weights, fitted, "test"), _UNVALIDATED_LIMIT
    untrained = [*map(names.index, untrained_classes(run.config, run.folder))]
    weights = without_classes(weights, untrained, len(names), rule["scale"])
    for kind, recall in options["target"].items():
        rule |= _operating_point(run, weights, rule["scale"], kind, recall)
    rule |= _limits(gaussians, sums, share, least) if share else {}
    return _joined(weights, rule | {"untrained": np.array(untrained, int)})


def stricter_threshold(run: Run, file: Inputs) -> Arrays:
    """Returns a new shift if this file misses the target on the validation images, or else nothing.

    The threshold lies a hair from one image, which the file's rounding can move across it.
    """
    rule = confidence.split_rule(file["weights"])[1]
    for kind, recall in trees.branch(rule, "target").items():
        target_class = _target_class(kind, int(rule["positive"]))
        answers = run.backend.gather(score.TASK, {**file, "split": "validation"})
        odds = np.sum([each["odds"][target_class, 1] for _, each in answers], axis=0)
        if not odds.any():
            continue
        shift = confidence.shift_for(odds, target_class, float(recall))
        if shift[target_class] > rule["shift"][target_class]:
            return confidence.attach_rule({}, {"shift": shift})
    return {}


def _target_class(kind: str, positive: int) -> int:
    return positive if kind == "sensitivity" else 1 - positive


def _joined(weights: Arrays, rule: dict[str, Any]) -> Arrays:
    arrays = {path: np.asarray(each) for path, each in trees.flatten(rule).items()}
    return confidence.attach_rule(weights, arrays)


def _limits(gaussians: Arrays, sums: Arrays, share: float, least: float) -> dict[str, Any]:
    """Enables the plain tests that the run's images pass, and sets each Gaussian's limit."""
    images = max(_images(sums), 1)
    failing = passed_plain_tests(sums["plain"], images)
    left = max(share - sum(failing.values()) / images, share / 2) / max(len(gaussians), 1)
    limited = {
        view: confidence.limited(each, sums[f"{view}_distances"], left, least)
        for view, each in gaussians.items()
    }
    return {"plain_tests": dict.fromkeys(failing, 1), "gaussians": limited}


def _summed(run: Run, weights: Arrays, rule: Arrays, split: str = "validation") -> Arrays:
    inputs = {"weights": confidence.attach_rule(weights, rule), "split": split}
    has_images = len(getattr(run.backend.partition, split))
    answers = run.backend.gather(asking.TASK, inputs) if has_images else ()
    return trees.total([asking.spec(run.job, None, inputs), *(answer for _, answer in answers)])


def _images(sums: Arrays) -> int:
    return int(sums["odds"][0].sum())


def _operating_point(
    run: Run, weights: Arrays, scale: np.ndarray, kind: str, recall: float
) -> dict[str, Any]:
    target_class = _target_class(kind, positive := scorer_of(run.backend).positive or 0)
    odds = _summed(run, weights, {"scale": scale})["odds"][target_class, 1]
    name, needed = run.config.class_names[target_class], math.ceil(round(recall / (1 - recall), 9))
    if not odds.any():
        raise InputError(f"--min_{kind} needs validation images of {name!r}, and there are none.")
    if odds.sum() < needed:
        message = "A %s of %g takes %d validation images of %r, and there are %d. Expect less."
        _log.warning(message, kind, recall, needed, name, odds.sum())
    return {"shift": confidence.shift_for(odds, target_class, recall), "positive": positive}


def _gaussians(run: Run, weights: Arrays) -> Arrays:
    """Fits Gaussians to the training images' thumbnails, and to any pre-trained features."""
    backend, settings, found = run.backend, run.config.settings, {}
    sizes = backend.partition.client_sizes
    sample = seeds.generator(settings.method.seed, "gaussians").permutation(len(sizes))
    clients = sorted(sample[:_MOST_CLIENTS].tolist())
    fewest = thumbnail_sums.FEWEST_IMAGES * run.config.on_phones  # A site checks this itself.
    if large := [n for n in clients if sizes[n] >= fewest]:
        answers = backend.gather(thumbnail_sums.TASK, {"weights": weights}, large)
        sums = trees.total(each for _, each in answers)
        if (count := int(sums.get("count", 0))) >= _FEWEST_FOR_A_GAUSSIAN:
            found["thumbnail"] = confidence.gaussian(
                "thumbnail", count, sums["message/total"] * 255, sums["message/products"] * 255**2
            )
    if settings.method.solve_first:  # Only then have sites consented.
        answers = backend.gather(feature_sums.TASK, {"weights": weights}, clients)
        total = trees.total(each for _, each in answers)
        if (count := int(total["counts"].sum())) >= _FEWEST_FOR_A_GAUSSIAN:
            found["features"] = confidence.gaussian(
                "features", count, total["message/by_class"].sum(axis=0), total["message/products"]
            )
    return found

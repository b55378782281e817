"""Writes a round of local training as a script for the client file, for phones or simulation.

LiteRT has no seeded random numbers. So the order of the examples and the numbers that augment them
are drawn here, by the code that TensorFlow's clients use, and passed in.
"""

import functools
import math

import numpy as np

from lct_tf import quiet, trees
from lct_tf.graph import Graph, trace
from lct_tf.on_device.scripts import Script, call, numbers, rows, split
from lct_tf.settings import TrainingSettings
from lct_tf.trees import Arrays, Tree

DRAWS = 5  # For each image: down, right, mirror, turn and zoom.
_FEW_IMAGES = 8


def images_a_call(settings: TrainingSettings, sends_gradient: bool, has_statistics: bool) -> int:
    """Returns the images per call. A plain gradient takes few, to spare a phone's memory."""
    is_divisible = sends_gradient and not has_statistics
    return min(settings.batch_size, _FEW_IMAGES) if is_divisible else settings.batch_size


def as_vector(weights: Arrays) -> np.ndarray:
    """Joins the weights that are not frozen, in the order of the file."""
    return np.concatenate([weights[path].ravel() for path in _shapes(weights)], dtype="<f4")


class Training:
    """Writes the training scripts for one set of weights, in place of `client_update`."""

    def __init__(self, settings: TrainingSettings, sends_gradient: bool, weights: Arrays) -> None:
        self.vector, self._shapes = as_vector(weights), _shapes(weights)
        self._settings, self._sends_gradient = settings, sends_gradient
        trained = sum(map(np.size, trees.branch(weights, "trainable").values()))
        self._width = images_a_call(settings, sends_gradient, trained < len(self.vector))
        self._start = self.vector.copy()
        self._start[: trained * sends_gradient] = 0

    def script(self, model: str, weights: str, positions: np.ndarray, data: Arrays) -> Script:
        """Writes one client's script, given the two files' names and its images' rows."""
        labels, class_shares = data["labels"], data["class_shares"]
        order, shares, draws = self._steps(len(labels), data["seed"])
        terms = {
            "classes": numbers([np.bincount(labels, minlength=len(class_shares)), class_shares]),
            "learning_rate": numbers(data["learning_rate"]),
        }
        steps = (
            call(
                model,
                "train",
                ("loss", "correct"),
                image=rows(*positions[each]),
                labels=numbers(labels[each]),
                shares=numbers(shares[n]),
                draws=numbers(draws[n].T),
                **terms,
            )
            for n, each in enumerate(order)
        )
        calls = [
            call(model, "put_weights", weights={"file": weights}),
            *steps,
            call(model, "get_update", ["update"], unused=numbers(0)),
        ]
        decode = functools.partial(self._result, len(labels), np.count_nonzero(shares))
        return Script(calls, {"loss": (), "correct": (), "update": self.vector.shape}, decode)

    def _steps(self, size: int, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each example's row, loss weight and random draws, as `[calls, images]`."""
        batch_size, width = self._settings.batch_size, self._width
        planner = _planner(self._settings.local_epochs, batch_size)
        planned = planner(data={"size": size, "seed": seed})
        order, lengths, draws = (planned[name] for name in ("order", "lengths", "draws"))
        shares = (np.arange(batch_size) < lengths[:, None]) / lengths[:, None]
        shares /= len(lengths) if self._sends_gradient else 1
        if width == batch_size:
            return order, shares, draws
        real = np.flatnonzero(shares)
        places = np.arange(math.ceil(len(real) / width) * width).reshape(-1, width)
        taken = real[places % len(real)]
        shares = shares.ravel()[taken] * (places < len(real))
        return order.ravel()[taken], shares, draws.reshape(-1, DRAWS)[taken]

    def _result(self, size: int, examples: int, totals: Arrays) -> Arrays:
        changes = split(totals["update"] - self._start, self._shapes)
        metrics = {name: totals[name].copy() for name in ("loss", "correct")}
        metrics["examples"] = np.asarray(examples, np.int64)
        delta, statistics = trees.branch(changes, "trainable"), trees.branch(changes, "statistics")
        message, weight = {"delta": delta, "statistics": statistics}, np.asarray(size, np.float32)
        return trees.flatten({"message": message, "weight": weight, "metrics": metrics})


def _shapes(weights: Arrays) -> dict[str, tuple[int, ...]]:
    kinds = {kind: trees.branch(weights, kind) for kind in ("trainable", "statistics")}
    return {f"{k}/{name}": each[name].shape for k, each in kinds.items() for name in sorted(each)}


@functools.cache
def _planner(epochs: float, batch_size: int) -> Graph:
    """Compiles the drawing of all steps. A short batch repeats its examples until it is full."""
    quiet.import_tensorflow()
    import tensorflow as tf

    from lct_tf.training.augmentation import draws_for
    from lct_tf.training.batches import Batches

    def plan(data: Tree) -> Tree:
        batches = Batches(data["size"], epochs, batch_size, data["seed"])

        @tf.autograph.experimental.do_not_convert
        def filled(step: tf.Tensor) -> Tree:
            length = tf.size(own := batches.rows(step))
            places = tf.range(batch_size) % length
            draws = tf.concat(draws_for(length, batches.seed(step)), axis=1)
            order, draws = tf.gather(own, places), tf.gather(draws, places)
            return {"order": order, "lengths": length, "draws": draws}

        kinds = {"order": tf.int32, "lengths": tf.int32, "draws": tf.float32}
        return tf.map_fn(filled, tf.range(batches.steps), fn_output_signature=kinds)

    specs = {"size": tf.TensorSpec([], tf.int32), "seed": tf.TensorSpec([2], tf.int64)}
    return trace(plan, data=specs)[0]

"""Implements optimizers as pure functions over one flat vector.

Keras's optimizers keep their state in variables and differ between its versions. These start
afresh for each client at no cost, and make one update where Keras makes one for each tensor.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from lct_tf.settings import TrainingSettings
from lct_tf.trees import Tree


class Optimizer(NamedTuple):
    init: Callable[[int], Tree]  # The state for a vector of this length.
    step: Callable[[tf.Tensor, Tree], tuple[tf.Tensor, Tree]]  # Gradient to direction of ascent.


def sgd(momentum: float) -> Optimizer:
    def step(gradient: tf.Tensor, state: Tree) -> tuple[tf.Tensor, Tree]:
        velocity = momentum * state["velocity"] + gradient
        return velocity, {"velocity": velocity}

    return Optimizer(lambda size: {"velocity": tf.zeros([size])}, step)


def adam(beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7) -> Optimizer:
    """Returns Adam (Kingma and Ba), with Keras's constants and its placement of epsilon."""

    def init(size: int) -> Tree:
        return {"steps": tf.zeros([]), "mean": tf.zeros([size]), "square": tf.zeros([size])}

    def step(gradient: tf.Tensor, state: Tree) -> tuple[tf.Tensor, Tree]:
        steps = state["steps"] + 1
        mean = beta_1 * state["mean"] + (1 - beta_1) * gradient
        square = beta_2 * state["square"] + (1 - beta_2) * tf.square(gradient)
        correction = tf.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)
        direction = correction * mean / (tf.sqrt(square) + epsilon)
        return direction, {"steps": steps, "mean": mean, "square": square}

    return Optimizer(init, step)


def choose_optimizer(settings: TrainingSettings, momentum: float | None = None) -> Optimizer:
    """Returns the settings' optimizer, with any gradient clipping, and any other `momentum`."""
    if settings.optimizer in ("sgd", "muon"):  # LiteRT lacks Muon's operations.
        plain = sgd(settings.momentum if momentum is None else momentum)
    else:
        plain = adam() if momentum is None else adam(momentum)

    def clipped_step(gradient: tf.Tensor, state: Tree) -> tuple[tf.Tensor, Tree]:
        return plain.step(clipped(gradient, settings.grad_clip_norm), state)

    return plain._replace(step=clipped_step)


def clipped(gradient: tf.Tensor, most: float) -> tf.Tensor:
    return gradient * tf.minimum(1.0, most / tf.norm(gradient)) if most else gradient


def decays(variable: tf.Variable) -> bool:
    """Says whether weight decay applies: it does to kernels, but not to biases or scales."""
    return variable.shape.rank > 1

"""Runs a client's optimizer steps as a single TensorFlow loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from lct_tf.layers.dropout import dropout_seed
from lct_tf.settings import TrainingSettings
from lct_tf.training import muon
from lct_tf.training.augmentation import augmented
from lct_tf.training.batches import Batches
from lct_tf.training.optimizers import choose_optimizer, clipped, decays
from lct_tf.trees import Tree


class ClientData(NamedTuple):
    images: tf.Tensor  # uint8 [examples, height, width, channels]
    labels: tf.Tensor  # int32 [examples]
    seed: tf.Tensor  # int64 [2], different for every client and round
    learning_rate: tf.Tensor  # The rate for this round.
    class_shares: tf.Tensor  # [classes], from all clients' summed counts
    rounds_left: tf.Tensor  # int32: how many rounds of training follow this one.
    teacher_logits: tf.Tensor | None = None  # [examples, classes], if the algorithm asks for them
    features: tf.Tensor | None = None  # [views, examples, ...], if the frozen part's are cached
    next_learning_rate: tf.Tensor | None = None  # Under Muon, the rate moves to it step by step.


class Batch(NamedTuple):
    rows: tf.Tensor  # Positions in the client's data.
    images: tf.Tensor  # float32, augmented
    labels: tf.Tensor
    seed: tf.Tensor


class Outcome(NamedTuple):
    """Holds one batch's gradients, loss and number of correct predictions."""

    gradients: Sequence[tf.Tensor]
    loss: tf.Tensor  # The sum over its examples.
    correct: tf.Tensor


class Descent(NamedTuple):
    optimizer_state: Tree
    metrics: Tree  # Sums over the examples seen: loss, correct, examples.
    mean_gradient: Tree  # Averaged over the steps, before clipping.


def initial_optimizer_state(weights: Tree, settings: TrainingSettings) -> Tree:
    if settings.optimizer == "muon":
        return muon.initial_state(weights)
    return choose_optimizer(settings).init(sum(w.shape.num_elements() for w in weights.values()))


def descend(
    variables: Mapping[str, tf.Variable],
    outcome_of: Callable[[Batch], Outcome],
    data: ClientData,
    settings: TrainingSettings,
    optimizer_state: Tree | None = None,
) -> Descent:
    """Trains `variables` in place, with a fresh optimizer unless `optimizer_state` is given."""
    optimizer, rate = choose_optimizer(settings), data.learning_rate
    sizes = [variable.shape.num_elements() for variable in variables.values()]
    batches = Batches(tf.size(data.labels), settings.local_epochs, settings.batch_size, data.seed)

    def in_parts(vector: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = zip(variables.items(), tf.split(vector, sizes), strict=True)
        return {name: tf.reshape(part, variable.shape) for (name, variable), part in parts}

    def flat_step(gradient: tf.Tensor, state: Tree, _: tf.Tensor) -> Tree:
        direction, state = optimizer.step(gradient, state)
        for name, change in in_parts(rate * direction).items():
            if settings.weight_decay and decays(variable := variables[name]):
                change += rate * settings.weight_decay * variable
            variables[name].assign_sub(change, read_value=False)
        return state

    def muon_step(gradient: tf.Tensor, state: Tree, step: tf.Tensor) -> Tree:
        done = tf.cast(step / batches.steps, tf.float32)
        now = rate + done * (data.next_learning_rate - rate)
        descents = in_parts(-clipped(gradient, settings.grad_clip_norm))
        weights = {name: tf.identity(variable) for name, variable in variables.items()}
        changes, state = muon.step(weights, descents, state, now, settings.momentum)
        for name, change in changes.items():
            variables[name].assign_add(change, read_value=False)
        return state

    def take_step(step: tf.Tensor, state: Tree, sums: Outcome) -> tuple[tf.Tensor, Tree, Outcome]:
        rows, seed = batches.rows(step), batches.seed(step)
        images = augmented(tf.gather(data.images, rows), settings, seed)
        batch = Batch(rows, tf.cast(images, tf.float32), tf.gather(data.labels, rows), seed)
        with dropout_seed(seed):
            outcome = outcome_of(batch)
        gradient = tf.concat([tf.reshape(each, [-1]) for each in outcome.gradients], axis=0)
        state = (muon_step if settings.optimizer == "muon" else flat_step)(gradient, state, step)
        return step + 1, state, Outcome(*map(tf.add, sums, outcome._replace(gradients=gradient)))

    _, state, sums = tf.while_loop(
        lambda step, *_: step < batches.steps,
        take_step,
        (
            tf.constant(0, tf.int64),
            dict(optimizer_state or initial_optimizer_state(variables, settings)),
            Outcome(tf.zeros(sum(sizes)), 0.0, 0.0),
        ),
        parallel_iterations=1,
    )
    metrics = {"loss": sums.loss, "correct": sums.correct, "examples": batches.examples}
    return Descent(state, metrics, in_parts(sums.gradients / tf.cast(batches.steps, tf.float32)))

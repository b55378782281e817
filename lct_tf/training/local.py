"""Training on one holder's images, as a single TensorFlow loop."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from lct_tf.layers.dropout import dropout_seed
from lct_tf.models.network import Network, Weights
from lct_tf.settings import TrainingSettings
from lct_tf.training.augmentation import augmented
from lct_tf.training.batches import Batches
from lct_tf.training.fake_quantization import quantized_call
from lct_tf.training.losses import client_loss, count_classes
from lct_tf.training.optimizers import choose_optimizer, decays
from lct_tf.trees import Tree


class ClientData(NamedTuple):
    images: tf.Tensor  # uint8 [examples, height, width, channels]
    labels: tf.Tensor  # int32 [examples]
    seed: tf.Tensor  # int64 [2], different for every client and round
    learning_rate: tf.Tensor  # This round's.
    class_shares: tf.Tensor  # [classes], from all clients' summed counts
    rounds_left: tf.Tensor  # int32: how many rounds of training follow this one.


class Trained(NamedTuple):
    weights: Weights
    optimizer_state: Tree
    metrics: Tree  # Sums over the examples seen: loss, correct, examples.


def initial_optimizer_state(weights: Weights, settings: TrainingSettings) -> Tree:
    size = sum(tensor.shape.num_elements() for tensor in weights["trainable"].values())
    return choose_optimizer(settings).init(size)


def train_locally(
    network: Network,
    weights: Weights,
    data: ClientData,
    settings: TrainingSettings,
    optimizer_state: Tree | None = None,
) -> Trained:
    """Trains from `weights`, with a fresh optimizer unless one is carried over."""
    optimizer = choose_optimizer(settings)
    losses_of = client_loss(
        settings, count_classes(data.labels, data.class_shares.shape[0]), data.class_shares
    )
    variables = list(network.trainable.values())
    shuffle_seed, step_seeds = tf.unstack(tf.random.experimental.stateless_split(data.seed))
    batches = Batches(
        tf.size(data.labels), settings.local_epochs, settings.batch_size, shuffle_seed
    )

    def take_step(step: tf.Tensor, state: Tree, sums: Tree) -> tuple[tf.Tensor, Tree, Tree]:
        rows = batches.rows(step)
        seed = tf.random.experimental.stateless_fold_in(step_seeds, step)
        images = augmented(tf.gather(data.images, rows), settings.shift, settings.mirror, seed)
        labels = tf.gather(data.labels, rows)

        def differentiate(forward: Callable[[tf.Tensor], tf.Tensor]) -> list[tf.Tensor]:
            with tf.GradientTape() as tape, dropout_seed(seed):
                logits = forward(tf.cast(images, tf.float32))
                losses = losses_of(logits, labels)
                loss = tf.reduce_mean(losses)
            return [logits, losses, _join(tape.gradient(loss, variables))]

        def plainly() -> list[tf.Tensor]:
            return differentiate(lambda pixels: network.model(pixels, training=True))

        def rounding() -> list[tf.Tensor]:
            return differentiate(lambda pixels: quantized_call(network.model, pixels, 8))

        if settings.qat_rounds:
            is_late = data.rounds_left < settings.qat_rounds
            logits, losses, gradient = tf.cond(is_late, rounding, plainly)
        else:
            logits, losses, gradient = plainly()
        direction, state = optimizer.step(gradient, state)
        _descend(variables, direction, data.learning_rate, settings.weight_decay)
        hits = tf.cast(tf.equal(tf.argmax(logits, -1, tf.int32), labels), tf.float32)
        sums = {
            "loss": sums["loss"] + tf.reduce_sum(losses),
            "correct": sums["correct"] + tf.reduce_sum(hits),
        }
        return step + 1, state, sums

    network.assign(weights)
    state = optimizer_state or initial_optimizer_state(weights, settings)
    _, state, sums = tf.while_loop(
        lambda step, *_: step < batches.steps,
        take_step,
        (tf.constant(0, tf.int64), dict(state), {"loss": 0.0, "correct": 0.0}),
        parallel_iterations=1,
    )
    return Trained(network.read(), state, sums | {"examples": batches.examples})


def _join(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def _descend(
    variables: Sequence[tf.Variable], direction: tf.Tensor, rate: tf.Tensor, decay: float
) -> None:
    parts = tf.split(rate * direction, [variable.shape.num_elements() for variable in variables])
    for variable, part in zip(variables, parts, strict=True):
        change = tf.reshape(part, variable.shape)
        if decay and decays(variable):
            change += rate * decay * variable
        variable.assign_sub(change, read_value=False)

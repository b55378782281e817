"""Training on one holder's images, as a single TensorFlow loop."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from lct_tf.layers.dropout import dropout_seed
from lct_tf.models.network import Network, Weights
from lct_tf.settings import TrainingSettings
from lct_tf.training.batches import Batches
from lct_tf.training.class_weights import parse_class_weights
from lct_tf.training.optimizers import choose_optimizer
from lct_tf.trees import Tree


class ClientData(NamedTuple):
    images: tf.Tensor  # uint8 [examples, height, width, channels]
    labels: tf.Tensor  # int32 [examples]
    seed: tf.Tensor  # int64 [2], different for every client and round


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
    variables = list(network.trainable.values())
    shuffle_seed, step_seeds = tf.unstack(tf.random.experimental.stateless_split(data.seed))
    batches = Batches(
        tf.size(data.labels), settings.local_epochs, settings.batch_size, shuffle_seed
    )

    def take_step(step: tf.Tensor, state: Tree, sums: Tree) -> tuple[tf.Tensor, Tree, Tree]:
        rows = batches.rows(step)
        images = tf.cast(tf.gather(data.images, rows), tf.float32)
        labels = tf.gather(data.labels, rows)
        seed = tf.random.experimental.stateless_fold_in(step_seeds, step)
        with tf.GradientTape() as tape, dropout_seed(seed):
            logits = network.model(images, training=True)
            losses = _cross_entropy(logits, labels, settings.label_smoothing)
            if settings.class_weights:
                losses *= tf.gather(parse_class_weights(settings.class_weights), labels)
            loss = tf.reduce_mean(losses)
        direction, state = optimizer.step(_join(tape.gradient(loss, variables)), state)
        _subtract(variables, settings.learning_rate * direction)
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


def _cross_entropy(logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
    classes = logits.shape[-1]
    targets = tf.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)


def _join(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def _subtract(variables: Sequence[tf.Variable], vector: tf.Tensor) -> None:
    parts = tf.split(vector, [variable.shape.num_elements() for variable in variables])
    for variable, part in zip(variables, parts, strict=True):
        variable.assign_sub(tf.reshape(part, variable.shape), read_value=False)

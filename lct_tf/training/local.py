"""Trains a classifier on one client's images."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from lct_tf.models.network import Network, Weights, with_features
from lct_tf.settings import TrainingSettings
from lct_tf.training.augmentation import mirrored
from lct_tf.training.fake_quantization import quantized_call
from lct_tf.training.losses import client_loss, count_classes
from lct_tf.training.train_loop import Batch, ClientData, Outcome, descend
from lct_tf.trees import Tree


class Step(NamedTuple):
    """Holds the forward pass from which an algorithm computes its own objective."""

    batch: Batch
    logits: tf.Tensor
    loss: tf.Tensor  # The usual loss, as a mean over the batch.
    loss_of: Callable[[tf.Tensor], tf.Tensor]  # Computes that loss for other logits.
    features: tf.Tensor | None = None  # What entered the last layer, except under --qat_rounds.


class Trained(NamedTuple):
    weights: Weights
    optimizer_state: Tree
    metrics: Tree  # Sums over the examples seen: loss, correct, examples.
    mean_gradient: Tree  # The objective's gradient, averaged over the steps.


def train_locally(
    network: Network,
    weights: Weights,
    data: ClientData,
    settings: TrainingSettings,
    *,
    objective: Callable[[Step], tf.Tensor] = lambda step: step.loss,
    optimizer_state: Tree | None = None,
    also_trains: Network | None = None,
) -> Trained:
    """Minimizes `objective` from `weights`. It also trains `also_trains`, if that is given."""
    counts = count_classes(data.labels, data.class_shares.shape[0])
    losses_of = client_loss(settings, counts, data.class_shares)
    variables = dict(network.trainable)
    if also_trains:
        variables |= {f"other/{name}": each for name, each in also_trains.trainable.items()}

    def differentiate(forward: Callable[[tf.Tensor], tf.Tensor], batch: Batch) -> Outcome:
        def loss_of(logits: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(losses_of(logits, batch.labels))

        with tf.GradientTape() as tape:
            features, logits = with_features(network.model.layers[-1], forward, batch.images)
            features = None if settings.qat_rounds else features
            lowered = objective(Step(batch, logits, loss := loss_of(logits), loss_of, features))
        gradients = tape.gradient(lowered, [*variables.values()], unconnected_gradients="zero")
        hits = tf.cast(tf.equal(tf.argmax(logits, -1, tf.int32), batch.labels), tf.float32)
        return Outcome(gradients, loss * tf.cast(tf.size(hits), tf.float32), tf.reduce_sum(hits))

    def outcome_of(batch: Batch) -> Outcome:
        def outcome(is_frozen: bool, is_rounded: bool) -> Outcome:
            rounded = functools.partial(quantized_call, network.model, settings.qat_bits)
            call = rounded if is_rounded else network.model
            if data.features is None:
                return differentiate(lambda images: call(images, training=not is_frozen), batch)
            cached = _cached_features(data.features, batch)
            return differentiate(
                lambda _: network.after_frozen(cached, training=not is_frozen), batch
            )

        def in_last(rounds: int, choice: Callable[[bool], Outcome]) -> Outcome:
            if not rounds:
                return choice(False)
            return tf.cond(data.rounds_left < rounds, lambda: choice(True), lambda: choice(False))

        return in_last(
            settings.frozen_rounds,
            lambda is_frozen: in_last(settings.qat_rounds, functools.partial(outcome, is_frozen)),
        )

    network.assign(weights)
    descent = descend(variables, outcome_of, data, settings, optimizer_state)
    mean_gradient = {name: descent.mean_gradient[name] for name in network.trainable}
    return Trained(network.read(), descent.optimizer_state, descent.metrics, mean_gradient)


def _cached_features(views: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Picks, for each of the batch's images, the features of the view that augmentation gave it."""
    is_flipped = mirrored(tf.size(batch.rows), batch.seed) & (views.shape[0] > 1)
    return tf.gather_nd(views, tf.stack([tf.cast(is_flipped, batch.rows.dtype), batch.rows], 1))

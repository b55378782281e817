"""Provides the base class of the trainable file and of the phones' client file."""

import numpy as np
import tensorflow as tf

from lct_tf.export.flat_model import FlatModel, joined
from lct_tf.models.network import Network
from lct_tf.settings import TrainingSettings
from lct_tf.training.losses import client_loss
from lct_tf.training.optimizers import choose_optimizer, decays
from lct_tf.trees import Tree


class Optimized(FlatModel):
    """Adds an optimizer and its state to a flat model."""

    def __init__(self, network: Network, settings: TrainingSettings, constants: Tree) -> None:
        super().__init__(network, constants)
        self.network, self.settings = network, settings
        self._optimizer = choose_optimizer(settings)
        self.state.optimizer = tf.nest.map_structure(tf.Variable, self._fresh_state())

    def put_weights(self, weights: tf.Tensor) -> Tree:
        """Sets the weights, and resets the optimizer."""
        self.state.weights.assign(weights)
        self._assign_optimizer(self._fresh_state())
        return {"first": weights[:1]}

    def gradient(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        shares: tf.Tensor,
        class_counts: tf.Tensor,
        class_shares: tf.Tensor,
    ) -> list[tf.Tensor]:
        """Returns the gradient, the summed loss and the hits. `shares` weigh the images' losses."""
        with tf.GradientTape() as tape:
            logits = self.network.model(images, training=True)
            losses = client_loss(self.settings, class_counts, class_shares)(logits, labels)
            objective = tf.reduce_sum(shares * losses)
        gradient = joined(tape.gradient(objective, list(self.network.trainable.values())))
        is_real = tf.cast(shares > 0, tf.float32)
        hits = tf.cast(tf.equal(tf.argmax(logits, -1, tf.int32), labels), tf.float32)
        return [gradient, tf.reduce_sum(is_real * losses), tf.reduce_sum(is_real * hits)]

    def step(self, gradient: tf.Tensor, rate: tf.Tensor, others: list[tf.Tensor]) -> None:
        weights = self.state.weights[: self.trained_size]
        state = tf.nest.map_structure(tf.identity, dict(self.state.optimizer))
        direction, state = self._optimizer.step(gradient, state)
        if decay := self.settings.weight_decay:
            variables = self.network.trainable.values()
            sizes = [variable.shape.num_elements() for variable in variables]
            spans = zip(variables, np.cumsum(sizes), sizes, strict=True)
            parts = [weights[end - size : end] * decays(each) for each, end, size in spans]
            direction += decay * tf.concat(parts, axis=0)
        self.state.weights.assign(joined([weights - rate * direction, *others]))
        self._assign_optimizer(state)

    def _fresh_state(self) -> Tree:
        return self._optimizer.init(self.trained_size)

    def _assign_optimizer(self, state: Tree) -> None:
        for name, variable in self.state.optimizer.items():
            variable.assign(state[name])

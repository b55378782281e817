"""Federated averaging of the class-conditional VAE that tops up clients.

As in Cummings, Bull and Hutchison: "XZ-1 Federated Learning". They do not say how generated
images get their labels; here the class is an input of both halves.
"""

import dataclasses

import tensorflow as tf

from lct_tf.federated.algorithm import Algorithm, ClientResult, Models
from lct_tf.federated.algorithms import fedavg
from lct_tf.models.network import Network
from lct_tf.settings import TrainingSettings
from lct_tf.training.local import Trained
from lct_tf.training.train_loop import Batch, ClientData, Outcome, descend
from lct_tf.trees import Tree


def build(training: TrainingSettings) -> Algorithm:
    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        network, variables = models.shared, list(models.shared.trainable.values())

        def outcome_of(batch: Batch) -> Outcome:
            with tf.GradientTape() as tape:
                losses = negative_elbo(network, batch)
                loss = tf.reduce_mean(losses)
            return Outcome(tape.gradient(loss, variables), tf.reduce_sum(losses), tf.zeros([]))

        network.assign(weights)
        metrics = descend(network.trainable, outcome_of, data, training).metrics
        return fedavg.changes_from(weights, Trained(network.read(), {}, metrics, {}), data)

    return dataclasses.replace(fedavg.build(training), client_update=client_update)


def negative_elbo(network: Network, batch: Batch) -> tf.Tensor:
    """Returns each image's reconstruction cross-entropy plus its KL divergence from the prior."""
    _, (_, classes), (_, latents) = network.model.input_shape
    noise = tf.random.stateless_normal([tf.size(batch.labels), latents], batch.seed)
    inputs = [batch.images, tf.one_hot(batch.labels, classes), noise]
    logits, mean, log_variance = network.model(inputs, training=True)
    shades = tf.reshape(batch.images / 255, tf.shape(logits))
    reconstruction = tf.nn.sigmoid_cross_entropy_with_logits(shades, logits)
    kl_divergence = (tf.exp(log_variance) + tf.square(mean) - 1 - log_variance) / 2
    return tf.reduce_sum(reconstruction, axis=1) + tf.reduce_sum(kl_divergence, axis=1)

"""Computes cross-entropy, with label smoothing, class weights and logit adjustment."""

from collections.abc import Callable

import tensorflow as tf

from lct_tf.settings import TrainingSettings


def client_loss(
    settings: TrainingSettings, own_counts: tf.Tensor, class_shares: tf.Tensor
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Returns a function from a batch's logits and labels to each example's loss."""
    classes, smoothing = class_shares.shape[0], settings.label_smoothing
    shift = _prior_shift(own_counts, class_shares) if settings.prior_shift else None
    weights = weights_of_classes(settings, class_shares) if settings.class_weights else None

    def losses(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        true, spread = tf.one_hot(labels, classes) * (1 - smoothing), smoothing / classes
        if shift is None:
            terms = (true + spread) * tf.nn.log_softmax(logits)
        else:  # Smoothing the shifted logits would pull towards the classes that the client lacks.
            terms = true * tf.nn.log_softmax(logits + shift) + spread * tf.nn.log_softmax(logits)
        entropies = -tf.reduce_sum(terms, axis=-1)
        return entropies if weights is None else entropies * tf.gather(weights, labels)

    return losses


def count_classes(labels: tf.Tensor, classes: int) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.ones_like(labels, tf.float32), labels, classes)


def _prior_shift(counts: tf.Tensor, class_shares: tf.Tensor) -> tf.Tensor:
    """Computes the logit adjustment: the log-ratio of the client's class prior to the global one.

    With that added to the logits, the client's skew is explained already and the model need not
    learn it. A pseudo-count per class, spread by the global prior, keeps absent classes finite.
    """
    classes = class_shares.shape[0]
    typical = tf.reduce_sum(counts) / classes  # For a class that no client has.
    return tf.math.log(tf.where(class_shares > 0, counts / (classes * class_shares), typical) + 1)


def weights_of_classes(settings: TrainingSettings, class_shares: tf.Tensor) -> tf.Tensor:
    class_shares = tf.cast(class_shares, tf.float32)
    if settings.class_weights == "balanced":
        present = tf.math.count_nonzero(class_shares, dtype=tf.float32)
        return tf.math.reciprocal_no_nan(present * class_shares)
    return tf.constant(settings.listed_class_weights or [1.0] * class_shares.shape[0])


def divergence(teacher_logits: tf.Tensor, logits: tf.Tensor, temperature: float) -> tf.Tensor:
    """Computes the distillation loss: the mean KL divergence, times the squared temperature."""
    wanted = tf.nn.log_softmax(tf.stop_gradient(teacher_logits) / temperature)
    terms = tf.exp(wanted) * (wanted - tf.nn.log_softmax(logits / temperature))
    return temperature**2 * tf.reduce_mean(tf.reduce_sum(terms, axis=-1))

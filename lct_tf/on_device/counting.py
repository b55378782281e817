"""Computes what one image adds to a client's counts and sums, with LiteRT's operations only.

A phone has no NumPy. Each function takes a batch of one, and a label as a float.
"""

import tensorflow as tf

from lct_tf.evaluation.confidence import DISTANCES, SCALES
from lct_tf.evaluation.odds import LEAST_PROBABILITY, ODDS_SCALE, odds_bin_count
from lct_tf.evaluation.reliability import BINS
from lct_tf.training.private_head import KEPT_OF_DIRECTION, LENGTHS
from lct_tf.trees import Tree

_LEFT_OUT = -1e30


def outcomes(logits: tf.Tensor, decision: tf.Tensor, label: tf.Tensor) -> Tree:
    """Matches `metrics.count_outcomes`."""
    true = one_hot(label, logits.shape[1])
    own = tf.reduce_sum(true * logits)
    is_earlier = tf.range(logits.shape[1], dtype=tf.float32) < label
    is_ahead = (logits > own) | (tf.equal(logits, own) & is_earlier)
    rank = tf.reduce_sum(tf.cast(is_ahead, tf.float32), axis=1)
    return {
        "confusion": tf.transpose(true) * chosen(decision),
        "top5_hits": tf.cast(rank < 5, tf.float32),
    }


def apply_rule(logits: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> Tree:
    """Matches `confidence.apply_rule`."""
    return {"calibrated": logits * scale, "shifted": logits * scale + shift}


def file_logits(probabilities: tf.Tensor) -> Tree:
    """Matches `Predictions.of_file`."""
    return {"calibrated": tf.math.log(tf.maximum(probabilities, LEAST_PROBABILITY))}


def checks(
    calibrated: tf.Tensor,
    shifted: tf.Tensor,
    novelty: tf.Tensor,
    probabilities: tf.Tensor,
    decision: tf.Tensor,
    label: tf.Tensor,
) -> Tree:
    """Matches `checks.tally`. The first three are of the float model, and the next two a file's."""
    true = one_hot(label, shifted.shape[1])
    in_float, exported = chosen(shifted), chosen(decision)
    return {
        "float_hits": tf.reduce_sum(in_float * true, axis=1),
        "hits": tf.reduce_sum(exported * true, axis=1),
        "agreements": tf.reduce_sum(exported * in_float, axis=1),
        "answers": exported[0],
        "probability_gap": tf.reduce_sum(tf.abs(probabilities - tf.nn.softmax(calibrated)), 1) / 2,
        "float_unfamiliar": tf.cast(novelty[0] > 1, tf.float32),
    }


def reliability(
    probabilities: tf.Tensor, decision: tf.Tensor, label: tf.Tensor, unsure: tf.Tensor
) -> Tree:
    """Matches `reliability.count_answers`."""
    true, top = one_hot(label, decision.shape[1]), tf.reduce_max(probabilities, axis=1)
    place = one_hot(tf.minimum(top * BINS, BINS - 1), BINS)[0]
    class_hits, reasons = (chosen(decision) * true)[0], tf.cast(unsure > 0.5, tf.float32)
    is_unsure = tf.reduce_max(reasons, axis=1)
    return {
        "binned": place,
        "binned_hits": place * tf.reduce_sum(chosen(probabilities) * true),
        "binned_confidence": place * top,
        "unsure": is_unsure,
        "reasons": reasons[0],
        "sure_hits": (1 - is_unsure) * tf.reduce_sum(class_hits),
    }


def odds(calibrated: tf.Tensor, label: tf.Tensor) -> Tree:
    """Matches `odds.count_odds`."""
    classes = calibrated.shape[1]
    count, others = odds_bin_count(classes), calibrated + _LEFT_OUT * tf.eye(classes)
    own = calibrated[0] - _log_sum_exp(others)
    bins = tf.minimum((tf.tanh(own / ODDS_SCALE) + 1) * (count / 2), count - 1)
    sides = one_hot(one_hot(label, classes)[0], 2)
    return {"odds": sides[:, :, None] * one_hot(bins, count)[:, None, :]}


def losses(logits: tf.Tensor, label: tf.Tensor) -> Tree:
    """Sums the losses for `confidence.best_scale`, over any number of images."""
    classes = logits.shape[1]
    true, below = one_hot(label, classes), logits - tf.reduce_max(logits, axis=1, keepdims=True)
    scaled = tf.reshape(SCALES[:, None] * tf.reshape(below, [1, -1]), [len(SCALES), -1, classes])
    totals = tf.reduce_sum(tf.math.log(tf.reduce_sum(tf.exp(scaled), axis=2)), axis=1)
    targets = true, (1 - true) / (classes - 1)
    return {"losses": tf.stack([totals - SCALES * tf.reduce_sum(t * below) for t in targets])}


def distance_counts(distances: tf.Tensor) -> tf.Tensor:
    places = tf.reduce_sum(tf.cast(DISTANCES[:-1] < distances, tf.float32), axis=1)
    return tf.reduce_sum(one_hot(places, len(DISTANCES)), axis=0)


def feature_sums(features: tf.Tensor, logits: tf.Tensor, label: tf.Tensor) -> Tree:
    """Matches `solved_head.feature_sums`, but gives the whole matrix of products."""
    return {
        "by_class": tf.transpose(one_hot(label, logits.shape[1])) * features,
        "products": tf.transpose(features) * features,
    }


def private_sums(
    features: tf.Tensor, logits: tf.Tensor, label: tf.Tensor, direction: tf.Tensor
) -> Tree:
    """Matches `private_head.regression_sums`, and its `direction_sums` for a direction of zeros."""
    along = _unit(direction)
    shrunk = features - (1 - KEPT_OF_DIRECTION) * tf.reduce_sum(features * along) * along
    is_beyond = tf.cast(LENGTHS[:-1], tf.float32) < _length(shrunk)
    place = tf.reduce_sum(tf.cast(is_beyond, tf.float32), keepdims=True)
    sums = feature_sums(row := _unit(shrunk), logits, label)
    return {**sums, "direction": row[0], "lengths": one_hot(place, len(LENGTHS))[0]}


def _log_sum_exp(rows: tf.Tensor) -> tf.Tensor:
    highest = tf.reduce_max(rows, axis=1, keepdims=True)
    return highest[:, 0] + tf.math.log(tf.reduce_sum(tf.exp(rows - highest), axis=1))


def _length(vector: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(vector * vector))


def _unit(vector: tf.Tensor) -> tf.Tensor:
    return vector / tf.maximum(_length(vector), 1e-12)


def chosen(scores: tf.Tensor) -> tf.Tensor:
    return tf.one_hot(tf.argmax(scores, 1, tf.int32), scores.shape[1])


def one_hot(positions: tf.Tensor, count: int) -> tf.Tensor:
    return tf.one_hot(tf.cast(positions, tf.int32), count)

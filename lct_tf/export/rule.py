"""Builds the end of an exported graph, which applies a rule of `evaluation/confidence.py`."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from lct_tf.data.pixels import thumbnail_blocks
from lct_tf.export.interpreter import DECISION, PROBABILITIES, UNSURE, output_names, plain_tests
from lct_tf.trees import Arrays, Tree, branch

_STEEP = 1000.0  # Makes a softmax one-hot. Unlike ARG_MAX, that stays inside XNNPACK.
LUMA = (0.299, 0.587, 0.114)
# A thumbnail's standard deviation must have this many grey levels, and this share of the image's.
_LEAST_CONTRAST, _LEAST_STRUCTURE = 7, 0.38
_PAGE_SHADES = 65  # A page's thumbnail lies within about this many grey levels of white.


def outputs(rule: Arrays, logits: tf.Tensor, views: Tree | None = None) -> dict[str, tf.Tensor]:
    """Returns the file's outputs for one image, in order. `unsure` needs the image's `views`."""
    if not rule:
        return {PROBABILITIES: tf.nn.softmax(logits)}
    logits = logits * rule["scale"]  # The converter folds this into the last layer.
    found = {PROBABILITIES: tf.nn.softmax(logits)}
    if "shift" in rule:
        found[DECISION] = tf.nn.softmax(logits + rule["shift"])
    if views is not None and UNSURE in output_names("float32", rule):
        answer = tf.nn.softmax(_STEEP * found.get(DECISION, found[PROBABILITIES]))
        confidence = tf.reduce_sum(answer * found[PROBABILITIES], axis=1, keepdims=True)
        doubt = (1 - confidence) / (1 - float(rule["min_confidence"]))
        found[UNSURE] = tf.minimum(tf.concat([doubt, novelty(rule, views)], axis=1) * 0.5, 1)
    return found


def views_of(images: tf.Tensor, features: Sequence[tf.Tensor], is_grey_model: bool) -> Tree:
    """Returns the inputs of the tests for unfamiliar images. `features` may be empty."""
    _, height, width, channels = images.shape
    pixels = tf.reshape(tf.cast(images, tf.float32), [-1, channels])
    if channels > 1:  # The model's own luma may be in int8, and is then 0.3% too bright.
        pixels @= np.array(LUMA if is_grey_model else [1 / 3] * 3, np.float32)[:, None]
    small = thumbnail(tf.reshape(pixels, [-1, height, width, 1]))
    plain = plainness(small, tf.reshape(pixels, [-1, height * width]))
    views = {"thumbnail": small, "plainness": plain}
    return views | ({"features": features[0]} if features else {})


def novelty(rule: Arrays, views: Tree) -> tf.Tensor:
    """Returns a column that exceeds 1 for each unfamiliar image."""
    found = tf.reduce_max(views["plainness"] * plain_tests(rule), axis=1, keepdims=True)
    for view, gaussian in branch(rule, "gaussians").items():
        found = tf.maximum(found, distance(views[view], gaussian))
    return found


def plainness(thumbnails: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """Scores each image by the `PLAIN_TESTS`, which it fails above 1.

    A Gaussian cannot tell these pictures, since their thumbnails lie close to its mean.
    """
    brightness = tf.reduce_mean(thumbnails, axis=1, keepdims=True)
    coarse, whole = (
        tf.reduce_mean(tf.square(each - brightness), axis=1, keepdims=True)
        for each in (thumbnails, pixels)
    )
    flat = (_LEAST_CONTRAST**2 + _LEAST_STRUCTURE**2 * whole) / (coarse + 1)
    page = _PAGE_SHADES**2 / (tf.square(255 - brightness) + 2 * coarse + 1)
    return tf.concat([flat, page], axis=1)


def thumbnail(images: tf.Tensor) -> tf.Tensor:
    """Returns the mean brightness of up to 8x8 blocks of each image, as one row."""
    _, height, width, channels = images.shape
    (rows, down), (columns, across) = thumbnail_blocks(height), thumbnail_blocks(width)
    whole = tf.cast(images, tf.float32)[:, : rows * down, : columns * across]
    bands = tf.reduce_mean(tf.reshape(whole, [-1, down, columns * across * channels]), axis=1)
    blocks = tf.reduce_mean(tf.reshape(bands, [-1, across * channels]), axis=1)
    return tf.reshape(blocks, [-1, rows * columns])


def distance(rows: tf.Tensor, gaussian: tf.Tensor) -> tf.Tensor:
    """Returns each row's squared Mahalanobis distance, as a column. See `confidence.gaussian`."""
    offsets = (rows - gaussian[:, 0]) * gaussian[:, 1]
    usual = tf.matmul(offsets, gaussian[:, 2:])
    whole, explained = (tf.reduce_sum(each * each, 1, keepdims=True) for each in (offsets, usual))
    return whole - explained

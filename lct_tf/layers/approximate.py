"""Implements encoders with linear-time approximations of attention."""

from typing import Any

import numpy as np
import tensorflow as tf

from lct_tf.layers.compat import serializable
from lct_tf.layers.encoder import Encoder
from lct_tf.layers.normalization import FLOAT_SCOPE


class _Approximate(Encoder):
    """Approximates attention, more closely at a higher `rank`."""

    def __init__(self, rank: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rank = rank

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rank": self.rank}


@serializable
class Linformer(_Approximate):
    """Projects keys and values to `rank` tokens (Wang et al. 2020), initially by averaging."""

    def build(self, input_shape: tf.TensorShape) -> None:
        super().build(input_shape)
        means = _segment_means(self.rank, input_shape[1])
        self.mixing = self.add_weight(
            name="mixing", shape=means.shape, initializer=lambda *_, **__: tf.constant(means)
        )

    def _mix(self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(FLOAT_SCOPE):
            return super()._mix(
                queries, tf.matmul(self.mixing, keys), tf.matmul(self.mixing, values)
            )


@serializable
class Performer(_Approximate):
    """Approximates the softmax kernel by `rank` random features (Choromanski et al. 2021).

    They are drawn once, and are the same at every client.
    """

    def _mix(self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        directions, balance = _orthogonal_normals(self.rank, self.head_width), self.head_width**0.25

        def features(rows: tf.Tensor, shared_axes: list[int]) -> tf.Tensor:
            logs = tf.matmul(rows, directions) - tf.reduce_sum(rows * rows, -1, keepdims=True) / 2
            return tf.exp(logs - tf.stop_gradient(tf.reduce_max(logs, shared_axes, keepdims=True)))

        with tf.name_scope(FLOAT_SCOPE):
            of_queries = features(queries * balance, [3])
            of_keys = features(keys / balance, [2, 3])
            totals = tf.reduce_sum(of_queries * tf.reduce_sum(of_keys, 2, keepdims=True), 3, True)
            mixed = tf.matmul(of_queries, tf.matmul(of_keys, values, transpose_a=True))
            return mixed / (totals + 1e-9)


@serializable
class Nystrom(_Approximate):
    """Attention passes through `rank` landmarks, each a mean of tokens (Xiong et al. 2021)."""

    inverse_steps = 6

    def _mix(self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(FLOAT_SCOPE):
            means = tf.constant(_segment_means(self.rank, queries.shape[2]))
            few_queries, few_keys = tf.matmul(means, queries), tf.matmul(means, keys)
            into, among, out_of = (
                tf.nn.softmax(self._scores(*pair))
                for pair in ((queries, few_keys), (few_queries, few_keys), (few_queries, keys))
            )
            return into @ (self._inverse(among) @ (out_of @ values))

    def _inverse(self, matrix: tf.Tensor) -> tf.Tensor:
        """Iterates towards the pseudo-inverse of a row-stochastic matrix, as in the paper."""
        heaviest = tf.reduce_max(tf.reduce_sum(matrix, 2, keepdims=True), 3, keepdims=True)
        guess = tf.transpose(matrix, [0, 1, 3, 2]) / heaviest
        one = np.eye(matrix.shape[2], dtype="f")
        for _ in range(self.inverse_steps):
            near = matrix @ guess
            guess = 0.25 * guess @ (13 * one - near @ (15 * one - near @ (7 * one - near)))
        return guess


def _segment_means(segments: int, length: int) -> np.ndarray:
    segments = min(segments, length)
    belongs = np.arange(length) * segments // length == np.arange(segments)[:, None]
    return (belongs / belongs.sum(axis=1, keepdims=True)).astype(np.float32)


def _orthogonal_normals(count: int, width: int) -> np.ndarray:
    """Draws standard normal columns that are orthogonal within blocks."""
    random = np.random.RandomState(0)
    rotations, triangles = np.linalg.qr(random.randn(-(-count // width), width, width))
    rotations *= np.sign(np.diagonal(triangles, axis1=1, axis2=2))[:, None]
    lengths = np.sqrt(random.chisquare(width, count))
    return (np.hstack(list(rotations))[:, :count] * lengths).astype(np.float32)

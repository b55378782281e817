"""Implements reproducible dropout, which Keras's own is not inside a TFF computation."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers.compat import serializable

_seeds: contextvars.ContextVar[Iterator[tf.Tensor]] = contextvars.ContextVar("dropout_seeds")


@contextlib.contextmanager
def dropout_seed(seed: tf.Tensor) -> Iterator[None]:
    """Within this block, the masks depend only on `seed` and on the order of the calls."""
    fold_in = tf.random.experimental.stateless_fold_in
    token = _seeds.set(fold_in(seed, tf.constant(call, seed.dtype)) for call in itertools.count())
    try:
        yield
    finally:
        _seeds.reset(token)


@serializable
class Dropout(keras.layers.Layer):
    """Applies seeded dropout inside `dropout_seed`, and ordinary dropout elsewhere."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training or not self.rate:
            return inputs
        seeds = _seeds.get(None)
        if seeds is None:
            return tf.nn.dropout(inputs, self.rate)
        # A random byte for each unit, not a float: a quarter of the draws, at steps of 1/256.
        dropped, count = min(round(256 * self.rate), 255), tf.size(inputs)
        words = tf.random.stateless_uniform([count // 4 + 1], next(seeds), None, None, tf.int32)
        draws = tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:count]
        kept = tf.cast(draws >= dropped, inputs.dtype) * (256 / (256 - dropped))
        return inputs * tf.ensure_shape(tf.reshape(kept, tf.shape(inputs)), inputs.shape)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rate": self.rate}

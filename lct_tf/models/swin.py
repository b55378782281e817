"""The Swin Transformer: attention within windows, which every second block shifts.

Liu et al.: "Swin Transformer: Hierarchical Vision Transformer using Shifted Windows", 2021.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from lct_tf.layers import Encoder
from lct_tf.layers.normalization import FLOAT_SCOPE, LayerNorm
from lct_tf.models.parts import Apply, Shades, pooled_head, unit_pixels
from lct_tf.settings import ModelSettings

_MASKED_SCORE = -100.0


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    width: int,
    depths: Sequence[int],
    heads: Sequence[int],
    window: int,
    patch: int,
    shades: Shades = None,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape, shades)
    maps = layers.Conv2D(width, patch, patch, "same", name="patches")(maps)
    maps = LayerNorm(name="patches_norm")(maps)
    for stage, depth in enumerate(depths):
        if stage:
            merged = LayerNorm(name=f"layers.{stage - 1}.downsample.norm")(Apply(_merged)(maps))
            name = f"layers.{stage - 1}.downsample.reduction"
            maps = layers.Conv2D(width << stage, 1, use_bias=False, name=name)(merged)
        _, *sides, channels = maps.shape
        tokens = layers.Reshape((-1, channels))(maps)
        for number in range(depth):
            tokens = WindowEncoder(
                sides,
                window,
                shift=window // 2 if number % 2 and min(sides) > window else 0,
                width=channels,
                heads=heads[stage],
                mlp_width=4 * channels,
                dropout=settings.dropout,
                name=f"layers.{stage}.blocks.{number}",
            )(tokens)
        maps = layers.Reshape((*sides, channels))(tokens)
    return keras.Model(pixels, pooled_head(LayerNorm(name="norm")(maps), classes), name="swin")


def _merged(maps: tf.Tensor) -> tf.Tensor:
    maps = tf.pad(maps, [[0, 0], [0, maps.shape[1] % 2], [0, maps.shape[2] % 2], [0, 0]])
    return tf.concat([maps[:, top::2, left::2] for left, top in np.ndindex(2, 2)], axis=-1)


class WindowEncoder(Encoder):
    """Applies shifted-window attention, and masks the positions where a window overhangs."""

    def __init__(self, sides: Sequence[int], window: int, shift: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sides, self.window, self.shift = tuple(sides), window, shift

    def build(self, input_shape: tf.TensorShape) -> None:
        super().build(input_shape)
        shape = (2 * self.window - 1) ** 2, self.heads
        self.offset_bias = self.add_weight(name="offset_bias", shape=shape, initializer="zeros")

    def _attend(self, rows: tf.Tensor, length: int) -> tf.Tensor:
        places = self._places()
        is_inside = np.all(places < self.sides, axis=-1).ravel()
        sources = np.where(is_inside, (places[..., 0] * self.sides[1] + places[..., 1]).ravel(), 0)
        returns = np.flatnonzero(is_inside)[np.argsort(sources[is_inside])]

        def reordered(rows: tf.Tensor, length: int, order: np.ndarray) -> tf.Tensor:
            by_image = tf.reshape(rows, [-1, length, self.width])
            return tf.reshape(tf.gather(by_image, order.astype(np.int32), axis=1), [-1, self.width])

        mixed = super()._attend(reordered(rows, length, sources), places.shape[1])
        return reordered(mixed, len(sources), returns)

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        places = self._places()
        windows, size, _ = places.shape
        # The shift wraps round, and places from opposite edges must not meet.
        has_wrapped = places < self.shift
        is_seen = np.all(has_wrapped[:, :, None] == has_wrapped[:, None], axis=-1)
        is_seen &= np.all(places < self.sides, axis=-1)[:, None]
        within = places[0] - places[0, 0]
        down, right = np.moveaxis(within[:, None] - within + self.window - 1, -1, 0)
        rows = (down * (2 * self.window - 1) + right).astype(np.int32)
        with tf.name_scope(FLOAT_SCOPE):
            bias = tf.gather(tf.transpose(self.offset_bias), rows, axis=1)
            bias += np.float32(_MASKED_SCORE * ~is_seen[:, None])
            scores = super()._scores(queries, keys)
            scores = tf.reshape(scores, [-1, windows * self.heads, size, size])
            scores += tf.reshape(bias, [-1, size, size])
            return tf.reshape(scores, [-1, self.heads, size, size])

    def _places(self) -> np.ndarray:
        """Returns each position's row and column in each window, as `[windows, places, 2]`."""
        down, right = (
            np.roll(np.arange(-(-side // size) * size), -self.shift).reshape(-1, size)
            for side in self.sides
            for size in [min(self.window, side)]
        )
        pairs = np.broadcast_arrays(down[:, None, :, None], right[None, :, None, :])
        return np.stack(pairs, axis=-1).reshape(len(down) * len(right), -1, 2)

    def get_config(self) -> dict[str, Any]:
        own = {"sides": self.sides, "window": self.window, "shift": self.shift}
        return super().get_config() | own

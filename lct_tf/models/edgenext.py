"""EdgeNeXt-XXS, under timm's names.

Maaz et al.: "EdgeNeXt: Efficiently Amalgamated CNN-Transformer Architecture for Mobile Vision
Applications", 2022.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from lct_tf.layers.normalization import FLOAT_SCOPE, LayerNorm
from lct_tf.models.parts import Apply, Shades, unit_pixels
from lct_tf.settings import ModelSettings

# Width, blocks, kernel size, and the parts that the last block splits the channels into.
_STAGES = (24, 2, 3, 0), (48, 2, 5, 2), (88, 6, 7, 3), (168, 2, 9, 4)
_HEADS, _EPSILON, _WAVES = 4, 1e-6, 32


def build(
    image_shape: tuple[int, int, int], classes: int, _: ModelSettings, shades: Shades = None
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape, shades)
    maps = LayerNorm(_EPSILON, name="stem.1")(layers.Conv2D(24, 4, 4, "same", name="stem.0")(maps))
    for stage, (width, depth, size, parts) in enumerate(_STAGES):
        if stage:
            maps = LayerNorm(_EPSILON, name=f"stages.{stage}.downsample.0")(maps)
            maps = layers.Conv2D(width, 2, 2, "same", name=f"stages.{stage}.downsample.1")(maps)
        for number in range(depth):
            name = f"stages.{stage}.blocks.{number}"
            if parts and number == depth - 1:
                inner = _attention(_split_convolution(maps, name, parts), name, stage == 1)
            else:
                inner = layers.DepthwiseConv2D(size, padding="same", name=f"{name}.conv_dw")(maps)
            inner = LayerNorm(_EPSILON, name=f"{name}.norm")(inner)
            inner = layers.Conv2D(4 * width, 1, activation="gelu", name=f"{name}.mlp.fc1")(inner)
            inner = layers.Conv2D(width, 1, name=f"{name}.mlp.fc2")(inner)
            maps += _Scale(1e-6, -1, name=f"{name}.gamma")(inner)
    features = LayerNorm(_EPSILON, name="norm")(layers.GlobalAveragePooling2D()(maps))
    return keras.Model(pixels, layers.Dense(classes, name="head")(features), name="edgenext")


class _Scale(layers.Layer):
    """Multiplies by a learned factor for each position along one axis, as LayerScale does."""

    def __init__(self, start: float, axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._start, self._axis = keras.initializers.Constant(start), axis

    def build(self, input_shape: tf.TensorShape) -> None:
        shape = input_shape[self._axis], *[1] * (-self._axis - 1)
        self.factor = self.add_weight(name="factor", shape=shape, initializer=self._start)

    def call(self, values: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(FLOAT_SCOPE):  # It starts far below what int8 can show.
            return values * self.factor


def _split_convolution(maps: tf.Tensor, name: str, parts: int) -> tf.Tensor:
    """Convolves each group of channels but the last, after adding the previous one's output."""
    step = -(-maps.shape[-1] // parts)
    done: list[tf.Tensor] = []
    *firsts, last = (maps[..., start : start + step] for start in range(0, maps.shape[-1], step))
    for number, part in enumerate(firsts):
        conv = layers.DepthwiseConv2D(3, padding="same", name=f"{name}.convs.{number}")
        done += [conv(part + done[-1] if number else part)]
    return layers.Concatenate()([*done, last])


def _attention(maps: tf.Tensor, name: str, has_positions: bool) -> tf.Tensor:
    """Applies cross-covariance attention over channels, whose cost is linear in the pixels."""
    _, height, width, channels = maps.shape
    if has_positions:
        waves = Apply(lambda each: tf.zeros_like(each[..., :1]) + _sinusoids(height, width))(maps)
        maps += layers.Conv2D(channels, 1, name=f"{name}.pos_embd.token_projection")(waves)

    def by_head(projected: tf.Tensor, third: int) -> tf.Tensor:
        part = projected[..., third * channels : (third + 1) * channels]
        return tf.transpose(
            tf.reshape(part, [-1, height * width, _HEADS, channels // _HEADS]), [0, 2, 3, 1]
        )

    def similarity(projected: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(FLOAT_SCOPE):
            queries, keys = (
                tf.math.l2_normalize(by_head(projected, third), -1) for third in (0, 1)
            )
            return tf.matmul(queries, keys, transpose_b=True)

    def mixed(scores: tf.Tensor, projected: tf.Tensor) -> tf.Tensor:
        values = tf.transpose(tf.nn.softmax(scores) @ by_head(projected, 2), [0, 3, 1, 2])
        return tf.reshape(values, [-1, height, width, channels])

    normalized = LayerNorm(_EPSILON, name=f"{name}.norm_xca")(maps)
    projected = layers.Conv2D(3 * channels, 1, name=f"{name}.xca.qkv")(normalized)
    scores = _Scale(1, -3, name=f"{name}.xca.temperature")(Apply(similarity)(projected))
    inner = layers.Conv2D(channels, 1, name=f"{name}.xca.proj")(Apply(mixed)([scores, projected]))
    return maps + _Scale(1e-6, -1, name=f"{name}.gamma_xca")(inner)


def _sinusoids(height: int, width: int) -> np.ndarray:
    """Returns the sinusoidal position encoding of each pixel's row and column."""
    number = np.arange(_WAVES)
    down, right = (
        np.sin(angles[:, None] / 10000 ** (number // 2 * 2 / _WAVES) + number % 2 * np.pi / 2)
        for side in (height, width)
        for angles in [2 * np.pi * np.arange(1, side + 1) / side]
    )
    return np.concatenate(np.broadcast_arrays(down[:, None], right), axis=-1).astype(np.float32)

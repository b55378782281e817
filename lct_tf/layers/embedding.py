"""Implements learned position embeddings and the class token."""

from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers.compat import serializable


@serializable
class Embedding(keras.layers.Layer):
    """Flattens a map to tokens and adds positions. A class token is an empty first position."""

    def __init__(self, class_token: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.class_token = class_token

    def build(self, input_shape: tf.TensorShape) -> None:
        _, height, width, channels = input_shape
        self.positions = self.add_weight(
            name="positions",
            shape=(height * width + self.class_token, channels),
            initializer=keras.initializers.RandomNormal(stddev=0.2),
        )

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        places, channels = self.positions.shape
        tokens = tf.reshape(maps, [-1, places - int(self.class_token), channels])
        if self.class_token:
            tokens = tf.pad(tokens, [[0, 0], [1, 0], [0, 0]])
        return tokens + self.positions

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"class_token": self.class_token}


@serializable
class ClassToken(keras.layers.Layer):
    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.slice(tokens, [0, 0, 0], [-1, 1, -1]), [-1, tokens.shape[-1]])

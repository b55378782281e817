"""The transformer encoder: equations 7 to 9 of the OnDev-LCT paper."""

from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers.compat import build_for_width, serializable
from lct_tf.layers.dropout import Dropout
from lct_tf.layers.folding import dense_after_norm
from lct_tf.layers.normalization import standardized, token_normalization


@serializable
class Encoder(keras.layers.Layer):
    """One pre-LayerNorm block of self-attention and an MLP over `[batch, tokens, width]`.

    Args:
        width: The width of a token.
        heads: Attention heads, each `width // heads` wide.
        mlp_width: The width of the MLP's hidden layer.
        dropout: The rate after each of the MLP's two layers.
    """

    def __init__(
        self,
        width: int = 128,
        heads: int = 4,
        mlp_width: int = 128,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.heads = heads
        self.mlp_width = mlp_width
        self.dropout = dropout
        self.head_width = width // heads

        self.attention_norm = token_normalization("attention_norm")
        self.query = keras.layers.Dense(heads * self.head_width, name="query")
        self.key = keras.layers.Dense(heads * self.head_width, name="key")
        self.value = keras.layers.Dense(heads * self.head_width, name="value")
        self.projection = keras.layers.Dense(width, name="projection")
        self.mlp_norm = token_normalization("mlp_norm")
        self.mlp_hidden = keras.layers.Dense(mlp_width, name="mlp_hidden")
        self.mlp_output = keras.layers.Dense(width, name="mlp_output")
        self.drop = Dropout(dropout, name="dropout")

    def build(self, input_shape: tf.TensorShape) -> None:
        attention = self.attention_norm, self.query, self.key, self.value
        build_for_width(self.width, *attention, self.mlp_norm, self.mlp_hidden)
        build_for_width(self.heads * self.head_width, self.projection)
        build_for_width(self.mlp_width, self.mlp_output)

    def call(self, tokens: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        length = tokens.shape[1] or tf.shape(tokens)[1]
        # With one token a row, each dense layer is a single matrix product.
        rows = tf.reshape(tokens, [-1, self.width])
        rows += self._attend(standardized(rows), length)
        hidden = dense_after_norm(standardized(rows), self.mlp_norm, self.mlp_hidden)
        hidden = self.drop(tf.nn.gelu(hidden), training=training)
        rows += self.drop(self.mlp_output(hidden), training=training)
        return tf.reshape(rows, [-1, length, self.width])

    def _attend(self, rows: tf.Tensor, length: int) -> tf.Tensor:
        def by_head(dense: keras.layers.Dense, factor: float = 1.0) -> tf.Tensor:
            projected = dense_after_norm(rows, self.attention_norm, dense, factor)
            split = tf.reshape(projected, [-1, length, self.heads, self.head_width])
            return tf.transpose(split, [0, 2, 1, 3])

        queries = by_head(self.query, self.head_width**-0.5)
        attention = tf.nn.softmax(tf.matmul(queries, by_head(self.key), transpose_b=True))
        mixed = tf.transpose(tf.matmul(attention, by_head(self.value)), [0, 2, 1, 3])
        return self.projection(tf.reshape(mixed, [-1, self.heads * self.head_width]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "width": self.width,
            "heads": self.heads,
            "mlp_width": self.mlp_width,
            "dropout": self.dropout,
        }

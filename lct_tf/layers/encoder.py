"""The transformer encoder: equations 7 to 9 of the OnDev-LCT paper."""

import contextlib
import contextvars
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from lct_tf.layers.compat import build_for_width, serializable
from lct_tf.layers.dropout import Dropout
from lct_tf.layers.folding import dense_after_norm
from lct_tf.layers.normalization import TOKEN_EPSILON, standardized, token_normalization

# SiLU is written out, since TensorFlow's has a gradient of its own that export cannot follow.
ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "relu": tf.nn.relu,
    "silu": lambda values: values * tf.sigmoid(values),
}

_attention: contextvars.ContextVar[dict[str, tf.Tensor]] = contextvars.ContextVar("attention")


@serializable
class Encoder(keras.layers.Layer):
    """Applies one pre-LayerNorm block of self-attention and an MLP to `[batch, tokens, width]`.

    Args:
        width: The width of a token.
        heads: Attention heads.
        mlp_width: The width of the MLP's hidden layer.
        dropout: The rate after each of the MLP's two layers.
        head_width: By default `width // heads`.
        epsilon: That of both LayerNorms.
        activation: The MLP's: "gelu", "relu" or "silu".
    """

    def __init__(
        self,
        width: int = 128,
        heads: int = 4,
        mlp_width: int = 128,
        dropout: float = 0.1,
        head_width: int | None = None,
        epsilon: float = TOKEN_EPSILON,
        activation: str = "gelu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.heads = heads
        self.mlp_width = mlp_width
        self.dropout = dropout
        self.head_width = head_width or width // heads
        self.epsilon = epsilon
        self.activation = activation

        self.attention_norm = token_normalization("attention_norm", epsilon)
        self.query = keras.layers.Dense(heads * self.head_width, name="query")
        self.key = keras.layers.Dense(heads * self.head_width, name="key")
        self.value = keras.layers.Dense(heads * self.head_width, name="value")
        self.projection = keras.layers.Dense(width, name="projection")
        self.mlp_norm = token_normalization("mlp_norm", epsilon)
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
        rows += self._attend(standardized(rows, self.epsilon), length)
        hidden = dense_after_norm(standardized(rows, self.epsilon), self.mlp_norm, self.mlp_hidden)
        hidden = self.drop(ACTIVATIONS[self.activation](hidden), training=training)
        rows += self.drop(self.mlp_output(hidden), training=training)
        return tf.reshape(rows, [-1, length, self.width])

    def _attend(self, rows: tf.Tensor, length: int) -> tf.Tensor:
        def by_head(dense: keras.layers.Dense, factor: float = 1.0) -> tf.Tensor:
            projected = dense_after_norm(rows, self.attention_norm, dense, factor)
            split = tf.reshape(projected, [-1, length, self.heads, self.head_width])
            return tf.transpose(split, [0, 2, 1, 3])

        queries = by_head(self.query, self.head_width**-0.5)
        mixed = self._mix(queries, by_head(self.key), by_head(self.value))
        mixed = tf.transpose(mixed, [0, 2, 1, 3])
        return self.projection(tf.reshape(mixed, [-1, self.heads * self.head_width]))

    def _mix(self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Computes attention over `[batch, heads, tokens, head_width]`, from scaled queries."""
        attention = tf.nn.softmax(self._scores(queries, keys))
        if (records := _attention.get(None)) is not None:
            records[self.name] = attention
        return tf.matmul(attention, values)

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.matmul(queries, keys, transpose_b=True)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "width": self.width,
            "heads": self.heads,
            "mlp_width": self.mlp_width,
            "dropout": self.dropout,
            "head_width": self.head_width,
            "epsilon": self.epsilon,
            "activation": self.activation,
        }


@contextlib.contextmanager
def recorded_attention() -> Iterator[dict[str, tf.Tensor]]:
    """Records the `[batch, heads, queries, keys]` attention of each encoder called within."""
    records: dict[str, tf.Tensor] = {}
    token = _attention.set(records)
    try:
        yield records
    finally:
        _attention.reset(token)


def with_widths(model: keras.Model, widths: Mapping[str, Sequence[int]]) -> keras.Model:
    """Returns the model with each named encoder's attention and MLP resized to these widths."""

    def resized(layer: keras.layers.Layer) -> keras.layers.Layer:
        if not isinstance(layer, Encoder) or layer.name not in widths:
            return layer
        attention_width, mlp_width = widths[layer.name]
        sizes = {"heads": attention_width // layer.head_width, "mlp_width": mlp_width}
        config = layer.get_config()
        return layer if config == config | sizes else type(layer).from_config(config | sizes)

    layers = {layer.name: resized(layer) for layer in model.layers}
    if all(layers[layer.name] is layer for layer in model.layers):
        return model
    return keras.models.clone_model(model, clone_function=lambda layer: layers[layer.name])

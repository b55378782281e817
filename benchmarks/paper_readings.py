"""Other readings of the paper's LCT-1/1, for `--model=benchmarks/paper_readings.py:NAME`.

Each has two of three changes: no dropout, BatchNorm's epsilon at 1e-5, and LayerNorm before all of
SeqPool. With `lct-1/1` itself, every change is then in two runs of four.
"""

import keras

from lct_tf.layers import SeqPool, Tokenizer
from lct_tf.layers.compat import BatchNorm
from lct_tf.layers.normalization import LayerNorm
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings

Shape = tuple[int, int, int]


def epsilon_and_norm(image_shape: Shape, classes: int) -> keras.Model:
    return _build(image_shape, classes, epsilon=1e-5, pools_normed=True)


def no_dropout_and_norm(image_shape: Shape, classes: int) -> keras.Model:
    return _build(image_shape, classes, dropout=0, pools_normed=True)


def no_dropout_and_epsilon(image_shape: Shape, classes: int) -> keras.Model:
    return _build(image_shape, classes, dropout=0, epsilon=1e-5)


def _build(
    image_shape: Shape,
    classes: int,
    dropout: float = 0.1,
    epsilon: float = 1e-3,
    pools_normed: bool = False,
) -> keras.Model:
    tokenizer = Tokenizer(name="tokenizer")
    for layer in tokenizer._flatten_layers():
        if isinstance(layer, BatchNorm):
            layer.epsilon = epsilon
    pixels, maps = unit_pixels(image_shape)
    tokens = encoded(tokenizer(maps), 1, ModelSettings(dropout=dropout))
    if pools_normed:
        tokens = LayerNorm(name="last_norm")(tokens)
    return keras.Model(
        pixels, keras.layers.Dense(classes, name="head")(SeqPool(name="pool")(tokens))
    )

"""A pure vision transformer: patches, a class token and a position embedding.

Dosovitskiy et al.: "An Image is Worth 16x16 Words", 2021. By default at the width of OnDev-LCT.
"""

from typing import Any

import keras

from lct_tf.layers.embedding import ClassToken, Embedding
from lct_tf.layers.normalization import TOKEN_EPSILON, LayerNorm
from lct_tf.models.parts import Shades, encoded, unit_pixels
from lct_tf.settings import ModelSettings


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    encoders: int,
    patch: int,
    width: int = 128,
    epsilon: float = TOKEN_EPSILON,
    shades: Shades = None,
    **sizes: Any,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape, shades)
    patches = keras.layers.Conv2D(width, patch, patch, "same", name="patches")(maps)
    tokens = Embedding(name="embedding")(patches)
    tokens = encoded(tokens, encoders, settings, epsilon=epsilon, **sizes)
    features = LayerNorm(epsilon, name="norm")(ClassToken()(tokens))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features), name="vit")

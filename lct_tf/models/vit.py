"""A pure vision transformer: patches, a class token and a position embedding.

Dosovitskiy et al.: "An Image is Worth 16x16 Words", 2021, at the width of OnDev-LCT.
"""

import keras

from lct_tf.layers.embedding import ClassToken, Embedding
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings

_WIDTH = 128


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    encoders: int,
    patch: int,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    patches = keras.layers.Conv2D(_WIDTH, patch, patch, "same", name="patches")(maps)
    tokens = encoded(Embedding(name="embedding")(patches), encoders, settings)
    logits = keras.layers.Dense(classes, name="head")(ClassToken(name="class_token")(tokens))
    return keras.Model(pixels, logits, name="vit")

"""ViT-Lite as the OnDev-LCT paper counts it.

The paper's parameter counts grow with the number of patches and hardly with depth, which the
ViT-Lite of Hassani et al. does not do. Narrow tokens that are flattened into a dense head meet
all six counts, so that is what this is.
"""

import keras
from keras import layers

from lct_tf.layers.dropout import Dropout
from lct_tf.layers.embedding import Embedding
from lct_tf.layers.normalization import LayerNorm
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings

_WIDTH, _ATTENTION_WIDTH = 32, 128
_HEAD_WIDTHS = 512, 256


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    encoders: int,
    patch: int,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    patches = layers.Conv2D(_WIDTH, patch, patch, "same", name="patches")(maps)
    tokens = encoded(
        Embedding(class_token=False, name="embedding")(patches),
        encoders,
        settings,
        mlp_width=2 * _WIDTH,
        head_width=_ATTENTION_WIDTH // settings.heads,
    )
    features = layers.Flatten()(LayerNorm(name="norm")(tokens))
    for number, width in enumerate(_HEAD_WIDTHS, start=1):
        hidden = layers.Dense(width, "gelu", name=f"hidden_{number}")(features)
        features = Dropout(settings.dropout)(hidden)
    return keras.Model(pixels, layers.Dense(classes, name="head")(features), name="vit_lite")

"""Hybrid models: three convolutions make a token per pixel, for one of four kinds of attention.

After Jeevan and Sethi: "Vision Xformers: Efficient Attention for Image Classification", 2021.
The sizes are chosen to meet the parameter counts of the OnDev-LCT paper's Table 9.
"""

import keras

from lct_tf.layers import Encoder, approximate
from lct_tf.layers.embedding import Embedding
from lct_tf.layers.normalization import LayerNorm
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings

_ENCODERS = 4
_KINDS: dict[str, tuple[type[Encoder], dict[str, int]]] = {
    "softmax": (Encoder, {}),
    "performer": (approximate.Performer, {"rank": 64}),
    "linformer": (approximate.Linformer, {"rank": 48}),
    "nystrom": (approximate.Nystrom, {"rank": 64}),
}


def build(
    image_shape: tuple[int, int, int], classes: int, settings: ModelSettings, attention: str
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    for number, width in enumerate((32, 64, 128), start=1):
        conv = keras.layers.Conv2D(width, 3, 1, "same", activation="relu", name=f"conv_{number}")
        maps = conv(maps)
    kind, sizes = _KINDS[attention]
    tokens = Embedding(class_token=False, name="embedding")(maps)
    tokens = encoded(tokens, _ENCODERS, settings, kind, mlp_width=256, **sizes)
    features = LayerNorm(name="norm")(keras.layers.GlobalAveragePooling1D()(tokens))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features), name="hybrid")

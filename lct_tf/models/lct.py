"""OnDev-LCT.

Thwal, Nguyen, Tun, Kim, Thai and Hong: "OnDev-LCT: On-Device Lightweight Convolutional
Transformers towards Federated Learning".

This is a reconstruction. The paper's text gives the equations but not the widths and strides;
the layers' defaults are chosen to meet its parameter and MAC counts for all eight variants.
"""

import keras

from lct_tf.layers import SeqPool, Tokenizer
from lct_tf.models.parts import encoded, unit_pixels
from lct_tf.settings import ModelSettings

_CONV_WIDTHS = {1: (128,), 3: (16, 32, 128)}


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    encoders: int,
    convolutions: int,
) -> keras.Model:
    tokenizer = Tokenizer(
        _CONV_WIDTHS[convolutions], normalization=settings.normalization, name="tokenizer"
    )
    return assemble(image_shape, tokenizer, encoders, classes, settings)


def assemble(
    image_shape: tuple[int, int, int],
    tokenizer: Tokenizer,
    encoders: int,
    classes: int,
    settings: ModelSettings,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape)
    tokens = encoded(tokenizer(maps), encoders, settings)
    logits = keras.layers.Dense(classes, name="head")(SeqPool(name="pool")(tokens))
    return keras.Model(pixels, logits, name="lct")

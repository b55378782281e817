"""EfficientNet, and MobileNetV2, which it grew from, with timm's padding and names.

Tan and Le: "EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks", 2019.
Keras's own pad differently, so these published weights do not fit them.
"""

import math

import keras
import tensorflow as tf
from keras import layers

from lct_tf.layers.encoder import ACTIVATIONS
from lct_tf.models.mobilenet import STAGES
from lct_tf.models.parts import Apply, Shades, conv_unit, pooled_head, rounded_width, unit_pixels
from lct_tf.settings import ModelSettings

# Expansion, width, blocks, the first block's stride, and the kernel's size.
_STAGES = (
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
)


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    widening: float = 1.0,
    deepening: float = 1.0,
    is_mobilenet: bool = False,
    shades: Shades = None,
) -> keras.Model:
    activation = tf.nn.relu6 if is_mobilenet else ACTIVATIONS["silu"]

    def block(
        maps: tf.Tensor, name: str, expansion: int, width: int, size: int, stride: int
    ) -> tf.Tensor:
        norms, inner = iter(f"{name}.bn{n}" for n in (1, 2, 3)), maps
        if expansion > 1:
            names = f"{name}.conv_pw", next(norms)
            inner = conv_unit(inner, names, settings, expansion * maps.shape[-1], 1, 1, activation)
        names = f"{name}.conv_dw", next(norms)
        inner = conv_unit(inner, names, settings, None, size, stride, activation)
        if not is_mobilenet:
            inner = _squeeze_and_excite(inner, f"{name}.se", round(maps.shape[-1] / 4))
        names = f"{name}.conv_{'pwl' if expansion > 1 else 'pw'}", next(norms)
        inner = conv_unit(inner, names, settings, width)
        return maps + inner if stride == 1 and maps.shape[-1] == width else inner

    pixels, maps = unit_pixels(image_shape, shades)
    maps = conv_unit(
        maps, ("conv_stem", "bn1"), settings, rounded_width(32 * widening), 3, 2, activation
    )
    stages = [(*each, 3) for each in STAGES] if is_mobilenet else _STAGES
    for stage, (expansion, width, depth, stride, size) in enumerate(stages):
        for number in range(math.ceil(depth * deepening)):
            shape = expansion, rounded_width(width * widening), size, 1 if number else stride
            maps = block(maps, f"blocks.{stage}.{number}", *shape)
    top = max(1280, rounded_width(1280 * widening))
    maps = conv_unit(maps, ("conv_head", "bn2"), settings, top, 1, 1, activation)
    return keras.Model(pixels, pooled_head(maps, classes), name="efficientnet")


def _squeeze_and_excite(maps: tf.Tensor, name: str, narrow: int) -> tf.Tensor:
    means = layers.GlobalAveragePooling2D(keepdims=True)(maps)
    hidden = Apply(ACTIVATIONS["silu"])(layers.Conv2D(narrow, 1, name=f"{name}.conv_reduce")(means))
    expand = layers.Conv2D(maps.shape[-1], 1, activation="sigmoid", name=f"{name}.conv_expand")
    return maps * expand(hidden)

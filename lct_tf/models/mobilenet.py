"""MobileNetV2, with the strides that it has for ImageNet, as the paper's MAC counts imply.

Sandler, Howard, Zhu, Zhmoginov and Chen: "MobileNetV2: Inverted Residuals and Linear
Bottlenecks", 2018. Keras's own refuses images under 32 pixels and has no GroupNorm.
"""

import keras
import tensorflow as tf
from keras import layers

from lct_tf.layers.normalization import map_normalization
from lct_tf.models.parts import pooled_head, rounded_width, unit_pixels
from lct_tf.settings import ModelSettings

# Expansion, width, blocks and the first block's stride.
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def build(
    image_shape: tuple[int, int, int], classes: int, settings: ModelSettings, multiplier: float
) -> keras.Model:
    def unit(conv: layers.Layer, maps: tf.Tensor, is_linear: bool = False) -> tf.Tensor:
        maps = conv(maps)
        maps = map_normalization(settings.normalization, maps.shape[-1], f"{conv.name}_norm")(maps)
        return maps if is_linear else layers.Activation(tf.nn.relu6)(maps)

    def pointwise(width: int, name: str) -> layers.Layer:
        return layers.Conv2D(width, 1, use_bias=False, name=name)

    pixels, maps = unit_pixels(image_shape)
    stem = layers.Conv2D(rounded_width(32 * multiplier), 3, 2, "same", use_bias=False, name="stem")
    maps = unit(stem, maps)
    for stage, (expansion, width, blocks, first_stride) in enumerate(STAGES, start=1):
        for block in range(1, blocks + 1):
            name, stride, inner = f"block_{stage}_{block}", first_stride if block == 1 else 1, maps
            if expansion > 1:
                inner = unit(pointwise(expansion * maps.shape[-1], f"{name}_expand"), inner)
            depthwise = layers.DepthwiseConv2D(3, stride, "same", use_bias=False, name=name)
            project = pointwise(rounded_width(width * multiplier), f"{name}_project")
            inner = unit(project, unit(depthwise, inner), is_linear=True)
            maps = inner if block == 1 else maps + inner
    maps = unit(pointwise(1280, "top"), maps)
    return keras.Model(pixels, pooled_head(maps, classes), name="mobilenet")

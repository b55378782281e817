"""The ResNets for 32x32 images, with 6n + 2 layers.

He, Zhang, Ren and Sun: "Deep Residual Learning for Image Recognition", 2016. Where the width
changes, the shortcut is a 1x1 convolution.
"""

import keras
import tensorflow as tf
from keras import layers

from lct_tf.layers.normalization import map_normalization
from lct_tf.models.parts import pooled_head, unit_pixels
from lct_tf.settings import ModelSettings


def build(
    image_shape: tuple[int, int, int], classes: int, settings: ModelSettings, depth: int
) -> keras.Model:
    def conv(maps: tf.Tensor, width: int, size: int, stride: int, name: str) -> tf.Tensor:
        maps = layers.Conv2D(width, size, stride, "same", use_bias=False, name=name)(maps)
        return map_normalization(settings.normalization, width, f"{name}_norm")(maps)

    pixels, maps = unit_pixels(image_shape)
    maps = layers.ReLU()(conv(maps, 16, 3, 1, "stem"))
    for stage, width in enumerate((16, 32, 64), start=1):
        for block in range(1, (depth - 2) // 6 + 1):
            name, stride = f"block_{stage}_{block}", 1 if maps.shape[-1] == width else 2
            inner = layers.ReLU()(conv(maps, width, 3, stride, f"{name}_first"))
            shortcut = maps if stride == 1 else conv(maps, width, 1, stride, f"{name}_shortcut")
            maps = layers.ReLU()(shortcut + conv(inner, width, 3, 1, f"{name}_second"))
    return keras.Model(pixels, pooled_head(maps, classes), name="resnet")

"""The ResNets for ImageNet, with the stride in the 3x3 convolution, under timm's names.

He et al., 2016. Keras's own has the stride elsewhere, so published weights do not fit it.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf

from lct_tf.models.parts import Shades, conv_unit, pooled_head, unit_pixels
from lct_tf.settings import ModelSettings


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    depths: Sequence[int],
    has_bottlenecks: bool,
    shades: Shades = None,
) -> keras.Model:
    def block(maps: tf.Tensor, name: str, width: int, stride: int) -> tf.Tensor:
        plain = (width, 3, stride), (width, 3, 1)
        bottleneck = (width, 1, 1), (width, 3, stride), (4 * width, 1, 1)
        shapes = bottleneck if has_bottlenecks else plain
        inner = maps
        for n, shape in enumerate(shapes, start=1):
            names, is_last = (f"{name}.conv{n}", f"{name}.bn{n}"), n == len(shapes)
            inner = conv_unit(inner, names, settings, *shape, None if is_last else tf.nn.relu)
        if stride > 1 or maps.shape[-1] != inner.shape[-1]:
            names = f"{name}.downsample.0", f"{name}.downsample.1"
            maps = conv_unit(maps, names, settings, inner.shape[-1], 1, stride)
        return keras.layers.ReLU()(maps + inner)

    pixels, maps = unit_pixels(image_shape, shades)
    maps = conv_unit(maps, ("conv1", "bn1"), settings, 64, 7, 2, tf.nn.relu)
    maps = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(maps))
    for stage, depth in enumerate(depths):
        for number in range(depth):
            stride = 2 if stage and not number else 1
            maps = block(maps, f"layer{stage + 1}.{number}", 64 << stage, stride)
    return keras.Model(pixels, pooled_head(maps, classes), name="imagenet_resnet")

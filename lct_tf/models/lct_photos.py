"""LCT for photographs: a pre-trained tokenizer, SeqPool and a head.

The tokenizer is the convolutions of a MobileNet. Its stem, which ends with the last stride but
one, always stays frozen. A token joins three depths of the network at one place in the image.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lct_tf.data.drawing import made_up_photographs
from lct_tf.layers import SeqPool
from lct_tf.layers.folded_conv import FoldedConv
from lct_tf.models.network import STEM
from lct_tf.models.parts import encoded
from lct_tf.models.pretrained.backbones import Backbone, Convolution
from lct_tf.models.registry import PHOTO_MODELS
from lct_tf.settings import ModelSettings

_USUAL_IMAGES = 15
_ENCODER_SIZES: dict[str, Any] = {"head_width": 8, "mlp_width": 32}


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    layers: Sequence[Sequence[Any]],
) -> keras.Model:
    shapes = [Convolution(*each) for each in layers]
    cut = [n for n, each in enumerate(shapes) if each.stride > 1][-2] + 1
    pixels = keras.Input(image_shape, name="pixels")
    maps = keras.layers.Rescaling(1 / 128, offset=-1, name="rescale")(pixels)
    stem = _Stack(shapes[:cut], name=STEM)
    maps = stem(maps)
    stem.trainable = False
    tokens = _Tokenizer(shapes[cut:], name="tokenizer")(maps)
    tokens = encoded(tokens, PHOTO_MODELS[settings.model], settings, **_ENCODER_SIZES)
    logits = keras.layers.Dense(classes, name="head")(SeqPool(name="pool")(tokens))
    return keras.Model(pixels, logits, name="lct")


def take_backbone(model: keras.Model, backbone: Backbone) -> None:
    """Loads the backbone. Encoders begin as the identity, SeqPool as a mean and the head at 0."""
    usual_images = made_up_photographs(_USUAL_IMAGES, model.input_shape[1:]).astype(np.float32)
    maps, weights = model.get_layer("rescale")(usual_images), iter(backbone.weights)
    for stack in map(model.get_layer, (STEM, "tokenizer")):
        maps = stack.maps(maps, lambda conv, seen: conv.take(**next(weights), usual_maps=seen))[-1]
    silent = [model.get_layer("pool").score, model.get_layer("head")]
    for encoder in (layer for layer in model.layers if layer.name.startswith("encoder")):
        silent += encoder.projection, encoder.mlp_output
    for dense in silent:
        dense.kernel.assign(tf.zeros_like(dense.kernel))


class _Stack(keras.layers.Layer):
    def __init__(self, shapes: Sequence[Convolution], name: str) -> None:
        super().__init__(name=name)
        self.convolutions = [
            FoldedConv(*each[:4], name=f"conv_{n:02d}") for n, each in enumerate(shapes, start=1)
        ]
        self._endings = tuple((each.has_relu6, each.shortcut) for each in shapes)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return self.maps(maps)[-1]

    def maps(self, first: tf.Tensor, visit: Any = lambda conv, maps: None) -> list[tf.Tensor]:
        """Returns the input and each layer's output. `visit` sees each layer before it runs."""
        found = [first]
        for conv, (has_relu6, shortcut) in zip(self.convolutions, self._endings, strict=True):
            visit(conv, found[-1])
            maps = tf.nn.relu6(conv(found[-1])) if has_relu6 else conv(found[-1])
            found.append(maps + found[-shortcut] if shortcut else maps)
        return found


class _Tokenizer(_Stack):
    def call(self, maps: tf.Tensor) -> tf.Tensor:
        found = self.maps(maps)
        last_stride = max(n for n, conv in enumerate(self.convolutions) if conv.stride > 1)
        finer = [tf.nn.avg_pool2d(found[n], 2, 2, "SAME") for n in (0, last_stride)]
        joined = tf.concat([*finer, found[-1]], axis=-1)
        return tf.reshape(joined, [-1, math.prod(joined.shape[1:3]), joined.shape[3]])

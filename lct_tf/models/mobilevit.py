"""MobileViT-XXS and MobileViTv2, under timm's names.

Mehta and Rastegari: "MobileViT: Light-weight, General-purpose, and Mobile-friendly Vision
Transformer" and "Separable Self-attention for Mobile Vision Transformers", both 2022.
"""

import keras
import tensorflow as tf
from keras import layers

from lct_tf.layers import Encoder
from lct_tf.layers.encoder import ACTIVATIONS
from lct_tf.layers.normalization import FLOAT_SCOPE, GroupNorm, LayerNorm
from lct_tf.models.parts import Apply, Shades, conv_unit, pooled_head, unit_pixels
from lct_tf.settings import ModelSettings

_SILU = ACTIVATIONS["silu"]
# For each stage: its width, inverted blocks, and the width and depth of its transformer.
_XXS = (16, 1, 0, 0), (24, 3, 0, 0), (48, 1, 64, 2), (64, 1, 80, 4), (80, 1, 96, 3)
_V2_HALF = (32, 1, 0, 0), (64, 2, 0, 0), (128, 1, 64, 2), (192, 1, 96, 4), (256, 1, 128, 3)


def build(
    image_shape: tuple[int, int, int],
    classes: int,
    settings: ModelSettings,
    version: int,
    shades: Shades = None,
) -> keras.Model:
    pixels, maps = unit_pixels(image_shape, shades)
    maps = conv_unit(maps, _names("stem"), settings, 16, 3, 2, _SILU)
    for stage, (width, blocks, *transformer) in enumerate(_XXS if version == 1 else _V2_HALF):
        for number in range(blocks):
            stride = 2 if stage and not number else 1
            maps = _inverted(maps, f"stages.{stage}.{number}", settings, width, stride)
        if any(transformer):
            block = _first_block if version == 1 else _second_block
            maps = block(maps, f"stages.{stage}.1", settings, *transformer)
    if version == 1:
        maps = conv_unit(maps, _names("final_conv"), settings, 320, activation=_SILU)
    return keras.Model(pixels, pooled_head(maps, classes), name="mobilevit")


def _names(unit: str) -> tuple[str, str]:
    return f"{unit}.conv", f"{unit}.bn"


def _inverted(
    maps: tf.Tensor, name: str, settings: ModelSettings, width: int, stride: int
) -> tf.Tensor:
    inner = conv_unit(maps, _names(f"{name}.conv1_1x1"), settings, 2 * maps.shape[-1], 1, 1, _SILU)
    inner = conv_unit(inner, _names(f"{name}.conv2_kxk"), settings, None, 3, stride, _SILU)
    inner = conv_unit(inner, _names(f"{name}.conv3_1x1"), settings, width)
    return maps + inner if stride == 1 and maps.shape[-1] == width else inner


def _first_block(
    maps: tf.Tensor, name: str, settings: ModelSettings, width: int, depth: int
) -> tf.Tensor:
    _, *sides, channels = maps.shape
    inner = conv_unit(maps, _names(f"{name}.conv_kxk"), settings, channels, 3, 1, _SILU)
    inner = layers.Conv2D(width, 1, use_bias=False, name=f"{name}.conv_1x1")(inner)
    inner = Apply(_unfolded)(inner)
    tokens = Apply(lambda each: tf.reshape(each, [-1, *each.shape[2:]]))(inner)
    for number in range(depth):
        layer = f"{name}.transformer.{number}"
        encoder = Encoder(width, 4, 2 * width, settings.dropout, activation="silu", name=layer)
        tokens = encoder(tokens)
    tokens = LayerNorm(name=f"{name}.norm")(tokens)
    inner = Apply(lambda each: _resized(_folded(each, sides), sides))(tokens)
    inner = conv_unit(inner, _names(f"{name}.conv_proj"), settings, channels, 1, 1, _SILU)
    both = layers.Concatenate()([maps, inner])
    return conv_unit(both, _names(f"{name}.conv_fusion"), settings, channels, 3, 1, _SILU)


def _second_block(
    maps: tf.Tensor, name: str, settings: ModelSettings, width: int, depth: int
) -> tf.Tensor:
    def normalized(values: tf.Tensor, layer: str) -> tf.Tensor:
        return GroupNorm(groups=1, epsilon=1e-5, name=layer)(values)

    _, *sides, channels = maps.shape
    even = Apply(lambda each: _resized(each, _even(sides), align_corners=True))(maps)
    inner = conv_unit(even, _names(f"{name}.conv_kxk"), settings, None, 3, 1, _SILU)
    inner = layers.Conv2D(width, 1, use_bias=False, name=f"{name}.conv_1x1")(inner)
    inner = Apply(_unfolded)(inner)
    for layer in (f"{name}.transformer.{number}" for number in range(depth)):
        project = layers.Conv2D(1 + 2 * width, 1, name=f"{layer}.attn.qkv_proj")
        mixed = Apply(_separable_attention)(project(normalized(inner, f"{layer}.norm1")))
        inner += layers.Conv2D(width, 1, name=f"{layer}.attn.out_proj")(mixed)
        widen = layers.Conv2D(2 * width, 1, name=f"{layer}.mlp.fc1")
        hidden = widen(normalized(inner, f"{layer}.norm2"))
        inner += layers.Conv2D(width, 1, name=f"{layer}.mlp.fc2")(Apply(_SILU)(hidden))
    inner = Apply(lambda each: _folded(each, sides))(normalized(inner, f"{name}.norm"))
    return conv_unit(inner, _names(f"{name}.conv_proj"), settings, channels)


def _separable_attention(projected: tf.Tensor) -> tf.Tensor:
    width = projected.shape[-1] // 2
    with tf.name_scope(FLOAT_SCOPE):
        scores, keys, values = tf.split(projected, [1, width, width], axis=-1)
        shares = tf.nn.softmax(tf.transpose(scores, [0, 1, 3, 2]))
        return tf.nn.relu(values) * tf.matmul(shares, keys)


def _unfolded(maps: tf.Tensor) -> tf.Tensor:
    """Unfolds to `[batch, 4, patches, channels]`: a sequence for each corner of 2x2 patches."""
    (height, width), channels = _even(maps.shape[1:3]), maps.shape[3]
    corners = tf.nn.space_to_depth(_resized(maps, [height, width]), 2)
    return tf.transpose(tf.reshape(corners, [-1, height * width // 4, 4, channels]), [0, 2, 1, 3])


def _folded(tokens: tf.Tensor, sides: list[int]) -> tf.Tensor:
    (height, width), channels = _even(sides), tokens.shape[-1]
    corners = tf.transpose(tf.reshape(tokens, [-1, 4, height * width // 4, channels]), [0, 2, 1, 3])
    return tf.nn.depth_to_space(tf.reshape(corners, [-1, height // 2, width // 2, 4 * channels]), 2)


def _even(sides: list[int]) -> list[int]:
    return [side + side % 2 for side in sides]


def _resized(maps: tf.Tensor, sides: list[int], align_corners: bool = False) -> tf.Tensor:
    if list(maps.shape[1:3]) == sides:
        return maps
    return tf.compat.v1.image.resize_bilinear(maps, sides, align_corners, None, not align_corners)

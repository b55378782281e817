"""LCT-1/1 from Keras's own layers, as a user of another simulator would write it."""

import keras
import tensorflow as tf
from keras import layers


def build(image_shape: tuple[int, int, int], classes: int) -> keras.Model:
    pixels = keras.Input(image_shape)
    maps = _normalized(_conv(128, 3), layers.Rescaling(1 / 127.5, offset=-1)(pixels))
    maps = _separable(layers.ReLU()(maps), 2)
    for stride in 1, 1, 1, 2, 1:
        shortcut = layers.AveragePooling2D(2, padding="same")(maps) if stride == 2 else maps
        maps = shortcut + _separable(layers.ReLU()(_normalized(_conv(64, 1), maps)), stride)
    tokens = layers.Reshape((-1, 128))(maps)
    normed = _layer_norm(tokens)
    tokens += layers.MultiHeadAttention(4, 32)(normed, normed)
    hidden = layers.Dropout(0.1)(layers.Dense(128, "gelu")(_layer_norm(tokens)))
    tokens += layers.Dropout(0.1)(layers.Dense(128)(hidden))
    shares = layers.Softmax()(layers.Flatten()(layers.Dense(1)(_layer_norm(tokens))))
    return keras.Model(pixels, layers.Dense(classes)(layers.Dot(1)([shares, tokens])))


def _conv(filters: int, size: int) -> layers.Layer:
    return layers.Conv2D(filters, size, padding="same", use_bias=False)


def _separable(maps: tf.Tensor, stride: int) -> tf.Tensor:
    maps = _normalized(layers.DepthwiseConv2D(3, stride, "same", use_bias=False), maps)
    return _normalized(_conv(128, 1), layers.ReLU()(maps))


def _normalized(conv: layers.Layer, maps: tf.Tensor) -> tf.Tensor:
    return layers.BatchNormalization(momentum=0.9)(conv(maps))


def _layer_norm(tokens: tf.Tensor) -> tf.Tensor:
    return layers.LayerNormalization(epsilon=1e-5)(tokens)

"""Hides the differences between Keras 2 and Keras 3."""

from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

serializable = keras.saving.register_keras_serializable(package="lct_tf")


@serializable
class BatchNorm(keras.layers.BatchNormalization):
    """Applies BatchNorm to NHWC feature maps with the fused kernel.

    Keras 3 does not use that kernel, and keeps a biased moving variance where Keras 2 keeps an
    unbiased one. This layer is equally fast, and gives equal statistics, on both.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        learning = bool(training and self.trainable)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs,
            self.gamma,
            self.beta,
            mean=None if learning else self.moving_mean,
            variance=None if learning else self.moving_variance,
            epsilon=self.epsilon,
            is_training=learning,
        )
        if learning:
            self.remember(mean, variance)
        return outputs

    def remember(self, mean: tf.Tensor, unbiased_variance: tf.Tensor) -> None:
        for moving, seen in (self.moving_mean, mean), (self.moving_variance, unbiased_variance):
            moving.assign(self.momentum * moving + (1 - self.momentum) * seen)


def build_for_width(width: int, *layers: keras.layers.Layer) -> None:
    """Makes the weights of layers that are read rather than called."""
    for layer in layers:
        if not layer.built:
            with tf.name_scope(layer.name):
                layer.build(tf.TensorShape([None, width]))


def sublayers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def latest_input(layer: keras.layers.Layer) -> tf.Tensor:
    """Returns the input of the layer's latest call; `layer.input` is that of its first."""
    return tf.nest.flatten(layer._inbound_nodes[-1].input_tensors)[0]


def latest_output(layer: keras.layers.Layer) -> tf.Tensor:
    return tf.nest.flatten(layer._inbound_nodes[-1].output_tensors)[0]


def reseed(model: keras.Model, seed: tf.Tensor) -> None:
    """Reseeds Keras 3's random layers, whose state must start afresh for every client."""
    generators = [
        g for layer in model._flatten_layers() for g in getattr(layer, "_seed_generators", ())
    ]
    for number, generator in enumerate(generators):
        state = _tf_variable(generator.state)
        state.assign(tf.cast((seed + number) % 2**30, state.dtype))


def rename(layer: keras.layers.Layer, name: str) -> None:
    setattr(layer, "name" if "name" in vars(layer) else "_name", name)


def named_variables(layer: keras.layers.Layer) -> Iterator[tuple[str, tf.Variable]]:
    """Yields each variable under a name that both versions agree on, such as `head.kernel`."""
    children = sublayers(layer)
    inherited = {id(weight) for child in children for weight in child.weights}
    for weight in layer.weights:
        if id(weight) not in inherited:
            name = weight.name.split("/")[-1].removesuffix(":0")
            yield name.replace("depthwise_kernel", "kernel"), _tf_variable(weight)
    for child in children:
        for name, variable in named_variables(child):
            yield f"{child.name}.{name}", variable


def trainable_variables(model: keras.Model) -> list[tf.Variable]:
    return [_tf_variable(weight) for weight in model.trainable_weights]


def frozen_variables(model: keras.Model) -> list[tf.Variable]:
    frozen = (layer for layer in model._flatten_layers() if not layer.trainable)
    return [_tf_variable(weight) for layer in frozen for weight in layer.weights]


def _tf_variable(weight: Any) -> tf.Variable:
    return weight if isinstance(weight, tf.Variable) else weight.value

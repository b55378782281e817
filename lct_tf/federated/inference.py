"""Keeps a model in a worker's memory, and runs inference with it."""

import functools
import math
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.layers import Encoder, SeqPool
from lct_tf.layers.compat import latest_input, latest_output
from lct_tf.models.network import Network, inferred
from lct_tf.models.registry import ModelSpec
from lct_tf.settings.running import SIMULATIONS
from lct_tf.training.fake_quantization import quantized_call
from lct_tf.training.fq_vit import FQ_VIT
from lct_tf.trees import Arrays

_BATCH = 32

Call = Callable[[tf.Tensor], list[tf.Tensor]]


class ResidentModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.network = Network(model := spec.build())
        self._calls = {
            scheme: _traced(functools.partial(_outputs, model, scheme), model.input_shape, tf.uint8)
            for scheme in (None, *SIMULATIONS)
        }
        self.feature_shape: tuple[int, ...] | None = None  # The shape of the frozen part's output.
        if spec.has_frozen_part and (end := self.network.frozen_end) is not None:
            self.feature_shape = tuple(end.shape[1:])
            frozen = functools.partial(_outputs, keras.Model(model.input, end), None)
            self._frozen = _traced(frozen, model.input_shape, tf.uint8)
            self._rest = _traced(self._outputs_after_frozen, end.shape, tf.float32)

    def outputs(self, images: np.ndarray, scheme: str | None = None) -> list[np.ndarray]:
        """Returns what enters the last layer, if that has the usual name, and the logits."""
        return _in_batches(self._calls[scheme], images)

    def frozen_features(self, images: np.ndarray) -> np.ndarray:
        return _in_batches(self._frozen, images)[0]

    def outputs_from(self, frozen_features: np.ndarray) -> list[np.ndarray]:
        """Returns what `outputs` would for the images that gave these features."""
        return _in_batches(self._rest, frozen_features)

    def _outputs_after_frozen(self, features: tf.Tensor) -> list[tf.Tensor]:
        pooled = self.network.after_frozen(features, training=False, until=-1)
        return [pooled, self.network.model.layers[-1](pooled)]

    def gradients(self, images: np.ndarray, labels: np.ndarray) -> Arrays:
        """Differentiates the summed loss by every weight, frozen or not."""
        variables = trees.flatten(self.network.variables)

        def of_batch(rows: slice) -> Arrays:
            with tf.GradientTape() as tape:
                tape.watch(variables)
                logits = self.network.model(images[rows].astype(np.float32), training=False)
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[rows], logits)
            found = tape.gradient(losses, variables, unconnected_gradients="zero")
            return {path: tf.convert_to_tensor(each).numpy() for path, each in found.items()}

        return trees.total(of_batch(slice(n, n + _BATCH)) for n in range(0, len(images), _BATCH))

    def evidence(
        self, images: np.ndarray, answers: np.ndarray, labels: np.ndarray
    ) -> np.ndarray | None:
        """Returns how much each image region favours the predicted class over the label.

        The parts sum to that difference. They are exact if the last layer follows the pooling,
        and otherwise of first order. A model that does not end by pooling its places gives None.
        """
        model = self.network.model
        if not (pool := _last_pooling(model)):
            return None
        inner = keras.Model(model.input, [latest_input(pool), latest_output(pool), model.output])

        @tf.function(autograph=False)
        def of_image(image: tf.Tensor, answer: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            places, pooled, logits = inner(tf.cast(image[None], tf.float32), training=False)
            tokens = tf.reshape(places, [-1, places.shape[-1]])
            lead = logits[0, answer] - logits[0, label]
            [slope] = tf.gradients(lead, pooled, unconnected_gradients="zero")
            parts = lead + tf.reduce_sum((tokens - pooled) * slope, axis=1)
            if isinstance(pool, SeqPool):
                return parts * pool.shares(places)[0, 0]
            return parts / tf.cast(tf.size(parts), tf.float32)

        mistakes = zip(images, answers, labels, strict=True)
        return np.stack([of_image(*map(tf.constant, each)) for each in mistakes])

    def head_widths(self) -> dict[str, int]:
        layers = self.network.model.layers
        return {layer.name: layer.head_width for layer in layers if isinstance(layer, Encoder)}


def _last_pooling(model: keras.Model) -> keras.layers.Layer | None:
    """Returns the last layer with a spatial input, if that layer is a pooling."""
    means = SeqPool, keras.layers.GlobalAveragePooling1D, keras.layers.GlobalAveragePooling2D
    for layer in reversed(model.layers[1:]):
        if math.prod(size or 1 for size in latest_input(layer).shape[1:-1]) > 1:
            return layer if isinstance(layer, means) else None
    return None


def _traced(function: Call, shape: Sequence[int | None], dtype: tf.DType) -> Call:
    return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype)], autograph=False)


def _in_batches(call: Call, inputs: np.ndarray) -> list[np.ndarray]:
    by_batch = map(call, np.split(inputs, range(_BATCH, len(inputs), _BATCH)))
    return [np.concatenate(parts) for parts in zip(*by_batch, strict=True)]


def _outputs(model: keras.Model, scheme: str | None, images: tf.Tensor) -> list[tf.Tensor]:
    pixels = tf.cast(images, tf.float32)
    if not scheme:
        return inferred(model, pixels)
    bits, rules = 4 if scheme == "int4" else 8, FQ_VIT if scheme == "fq-vit" else {}
    return [quantized_call(model, bits, pixels, False, rules)]


resident_model = functools.lru_cache(maxsize=1)(ResidentModel)

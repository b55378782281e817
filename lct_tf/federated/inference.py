"""The model that stays in a worker's memory, and what is computed with it outside training."""

import functools

import keras
import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.layers import Encoder
from lct_tf.layers.compat import latest_input
from lct_tf.models.network import Network
from lct_tf.models.registry import ModelSpec
from lct_tf.settings.running import SIMULATIONS
from lct_tf.training import solved_head
from lct_tf.training.fake_quantization import quantized_call
from lct_tf.training.fq_vit import FQ_VIT
from lct_tf.trees import Arrays

_BATCH = 32


class ResidentModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.network = Network(model := spec.build())
        heads = [latest_input(layer) for layer in model.layers if layer.name == solved_head.HEAD]
        both = keras.Model(model.input, [*heads, model.output])
        self._calls = {
            scheme: tf.function(
                functools.partial(_outputs, both, scheme),
                input_signature=[tf.TensorSpec(model.input_shape, tf.uint8)],
                autograph=False,
            )
            for scheme in (None, *SIMULATIONS)
        }

    def outputs(self, images: np.ndarray, scheme: str | None = None) -> list[np.ndarray]:
        """Returns what enters the last layer, if that has the usual name, and the logits."""
        batches = np.split(images, range(_BATCH, len(images), _BATCH))
        by_batch = map(self._calls[scheme], batches)
        return [np.concatenate(parts) for parts in zip(*by_batch, strict=True)]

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

    def head_widths(self) -> dict[str, int]:
        layers = self.network.model.layers
        return {layer.name: layer.head_width for layer in layers if isinstance(layer, Encoder)}


def _outputs(model: keras.Model, scheme: str | None, images: tf.Tensor) -> list[tf.Tensor]:
    pixels = tf.cast(images, tf.float32)
    if not scheme:
        return tf.nest.flatten(model(pixels, training=False))
    bits, rules = 4 if scheme == "int4" else 8, FQ_VIT if scheme == "fq-vit" else {}
    return [quantized_call(model, bits, pixels, False, rules)]


resident_model = functools.lru_cache(maxsize=1)(ResidentModel)

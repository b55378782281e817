"""What lives in a worker between calls: the mapped images, the round plan and one model."""

import functools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.data.dataset import ImageFile
from lct_tf.data.partitions import Share
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated import on_device, robust
from lct_tf.federated.holdings import Part
from lct_tf.federated.plan import Download, RoundPlan, Upload
from lct_tf.layers import Encoder
from lct_tf.layers.compat import latest_input
from lct_tf.models.network import Network
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import TrainingSettings
from lct_tf.settings.running import SIMULATIONS
from lct_tf.training import solved_head
from lct_tf.training.fake_quantization import quantized_call
from lct_tf.training.fq_vit import FQ_VIT
from lct_tf.trees import Arrays

_INFERENCE_BATCH = 32


class Worker:
    def __init__(
        self, images: ImageFile | np.ndarray, model: ModelSpec, plan: RoundPlan | None
    ) -> None:
        self.images = images.map() if isinstance(images, ImageFile) else images
        self._model, self._plan = model, plan
        if plan:
            plan.load_at_client()

    @property
    def plan(self) -> RoundPlan:
        assert self._plan is not None
        return self._plan

    def initial_weights(self, seed: int, model: ModelSpec | None = None) -> Arrays:
        keras.utils.set_random_seed(seed)
        return Network((model or self._model).build()).arrays()

    def train(
        self,
        download: Download,
        client_state: Arrays,
        parts: Sequence[Part],
        terms: Arrays,
        is_faulty: bool = False,
        in_litert: tuple[bytes, TrainingSettings, Arrays] | None = None,
    ) -> Upload:
        data = terms | {
            "images": np.concatenate([part.images(self.images) for part in parts]),
            "labels": np.concatenate([part.labels for part in parts]),
        }
        if in_litert:
            trainable, settings, weights = in_litert
            result = on_device.train_in_litert(_phone_model(trainable), settings, weights, data)
        else:
            result = self.plan.train(context=download.context, client_state=client_state, data=data)
        return self.plan.upload(
            download, robust.garbled(result, data["seed"]) if is_faulty else result
        )

    def logits(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self._resident(weights).outputs(self.images[rows])[-1]

    def features(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self._resident(weights).outputs(self.images[rows])[0]

    def own_logits(self, weights: Arrays, share: Share) -> np.ndarray:
        return self._resident(weights).outputs(share.images(self.images))[-1]

    def feature_sums(self, weights: Arrays, share: Share) -> Arrays:
        features, _ = self._resident(weights).outputs(share.images(self.images))
        return solved_head.feature_sums(features, share.labels, self._model.classes)

    def hits_by_class(self, weights: Arrays, other_head: Arrays, share: Share) -> np.ndarray:
        """A row for the model as it is, and one for it with the other last layer."""
        features, logits = self._resident(weights).outputs(share.images(self.images))
        both = logits, solved_head.logits_of(features, other_head)
        hits = (each.argmax(axis=1) == share.labels for each in both)
        return np.stack([np.bincount(share.labels, each, self._model.classes) for each in hits])

    def simulated_logits(self, model: tuple[Arrays, str], rows: np.ndarray) -> np.ndarray:
        weights, scheme = model
        return self._resident(weights).outputs(self.images[rows], scheme)[-1]

    def head_widths(self, weights: Arrays) -> dict[str, int]:
        layers = self.network_with(weights).model.layers
        return {layer.name: layer.head_width for layer in layers if isinstance(layer, Encoder)}

    def gradients(self, weights: Arrays, share: Share) -> Arrays:
        """Of the loss summed over the share, for every weight, frozen or not."""
        network, images = self.network_with(weights), share.images(self.images)
        variables = trees.flatten(network.variables)

        def of_batch(rows: slice) -> Arrays:
            with tf.GradientTape() as tape:
                tape.watch(variables)
                logits = network.model(images[rows].astype(np.float32), training=False)
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(share.labels[rows], logits)
            found = tape.gradient(losses, variables, unconnected_gradients="zero")
            return {path: tf.convert_to_tensor(each).numpy() for path, each in found.items()}

        starts = range(0, len(images), _INFERENCE_BATCH)
        return trees.total(of_batch(slice(n, n + _INFERENCE_BATCH)) for n in starts)

    def phone_probabilities(self, model: bytes, rows: np.ndarray) -> np.ndarray:
        return _phone_model(model).probabilities(self.images[rows])

    def network_with(self, weights: Arrays) -> Network:
        return self._resident(weights).network

    def _resident(self, weights: Arrays) -> "_ResidentModel":
        resident = _resident_model(self._model.fitted_to(weights))
        resident.network.load(weights)
        return resident


class _ResidentModel:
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
        """What enters the last layer, if that has the usual name, and the logits."""
        batches = np.split(images, range(_INFERENCE_BATCH, len(images), _INFERENCE_BATCH))
        by_batch = map(self._calls[scheme], batches)
        return [np.concatenate(parts) for parts in zip(*by_batch, strict=True)]


def _outputs(model: keras.Model, scheme: str | None, images: tf.Tensor) -> list[tf.Tensor]:
    pixels = tf.cast(images, tf.float32)
    if not scheme:
        return tf.nest.flatten(model(pixels, training=False))
    bits, rules = 4 if scheme == "int4" else 8, FQ_VIT if scheme == "fq-vit" else {}
    return [quantized_call(model, bits, pixels, False, rules)]


_phone_model = functools.lru_cache(maxsize=1)(PhoneModel)
_resident_model = functools.lru_cache(maxsize=1)(_ResidentModel)

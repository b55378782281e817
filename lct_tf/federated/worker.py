"""What lives in a worker between calls: the mapped images, the round plan and one model."""

import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from lct_tf.data.dataset import ImageFile
from lct_tf.data.partitions import Share
from lct_tf.export.convert import convert_to_int8
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated.plan import Download, RoundPlan, Upload
from lct_tf.models.network import Network
from lct_tf.models.registry import ModelSpec
from lct_tf.training import solved_head
from lct_tf.trees import Arrays

_INFERENCE_BATCH = 32


class Worker:
    def __init__(
        self, images: ImageFile | np.ndarray, model: ModelSpec, plan: RoundPlan | None
    ) -> None:
        self._images = images.map() if isinstance(images, ImageFile) else images
        self._model = model
        self._plan = plan
        if plan:
            plan.load_at_client()

    def initial_weights(self, seed: int) -> Arrays:
        keras.utils.set_random_seed(seed)
        return Network(self._model.build()).arrays()

    def train(
        self, download: Download, client_state: Arrays, share: Share, terms: Arrays
    ) -> Upload:
        assert self._plan is not None
        data = {"images": share.images(self._images), "labels": share.labels, **terms}
        return self._plan.work(download, client_state, data)

    def logits(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self._outputs(weights, self._images[rows])[1]

    def feature_sums(self, weights: Arrays, share: Share) -> Arrays:
        features, _ = self._outputs(weights, share.images(self._images))
        return solved_head.feature_sums(features, share.labels, self._model.classes)

    def convert(self, weights: Arrays, calibration_rows: np.ndarray) -> bytes:
        self._network.load(weights)
        return convert_to_int8(self._network.model, self._images[calibration_rows])

    def int8_probabilities(self, model: bytes, rows: np.ndarray) -> np.ndarray:
        return PhoneModel(model).probabilities(self._images[rows])

    def _outputs(self, weights: Arrays, images: np.ndarray) -> list[np.ndarray]:
        """What enters the last layer, and what leaves it."""
        self._network.load(weights)
        batches = np.split(images, range(_INFERENCE_BATCH, len(images), _INFERENCE_BATCH))
        return [np.concatenate(parts) for parts in zip(*map(self._infer, batches), strict=True)]

    @functools.cached_property
    def _network(self) -> Network:
        return Network(self._model.build())

    @functools.cached_property
    def _infer(self) -> Callable[[np.ndarray], tuple[tf.Tensor, tf.Tensor]]:
        model = self._network.model
        both = keras.Model(model.input, [model.get_layer(solved_head.HEAD).input, model.output])

        return tf.function(
            lambda images: both(tf.cast(images, tf.float32), training=False),
            input_signature=[tf.TensorSpec(model.input_shape, tf.uint8)],
            autograph=False,
        )

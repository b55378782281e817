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
from lct_tf.trees import Arrays

_INFERENCE_BATCH = 32


class Worker:
    def __init__(self, image_file: ImageFile, model: ModelSpec, plan: RoundPlan | None) -> None:
        self._images = image_file.map()
        self._model = model
        self._plan = plan
        if plan:
            plan.load_at_client()

    def initial_weights(self, seed: int) -> Arrays:
        keras.utils.set_random_seed(seed)
        return Network(self._model.build()).arrays()

    def train(
        self, download: Download, client_state: Arrays, share: Share, seed: np.ndarray
    ) -> Upload:
        assert self._plan is not None
        data = {"images": share.images(self._images), "labels": share.labels, "seed": seed}
        return self._plan.work(download, client_state, data)

    def probabilities(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        self._network.load(weights)
        batches = np.split(rows, range(_INFERENCE_BATCH, len(rows), _INFERENCE_BATCH))
        return np.concatenate([self._infer(self._images[batch]) for batch in batches])

    def convert(self, weights: Arrays, calibration_rows: np.ndarray) -> bytes:
        self._network.load(weights)
        return convert_to_int8(self._network.model, self._images[calibration_rows])

    def int8_probabilities(self, model: bytes, rows: np.ndarray) -> np.ndarray:
        return PhoneModel(model).probabilities(self._images[rows])

    @functools.cached_property
    def _network(self) -> Network:
        return Network(self._model.build())

    @functools.cached_property
    def _infer(self) -> Callable[[np.ndarray], tf.Tensor]:
        model = self._network.model
        return tf.function(
            lambda images: tf.nn.softmax(model(tf.cast(images, tf.float32), training=False)),
            input_signature=[tf.TensorSpec(model.input_shape, tf.uint8)],
            autograph=False,
        )

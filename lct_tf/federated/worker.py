"""What lives in a worker between calls: the mapped images, the round plan and one model."""

import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from lct_tf.data.dataset import ImageFile
from lct_tf.data.partitions import Share
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated import on_device
from lct_tf.federated.plan import Download, RoundPlan, Upload
from lct_tf.models.network import Network
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import TrainingSettings
from lct_tf.training import solved_head
from lct_tf.trees import Arrays

_INFERENCE_BATCH = 32

_phone_model = functools.lru_cache(maxsize=1)(PhoneModel)


class Worker:
    def __init__(
        self, images: ImageFile | np.ndarray, model: ModelSpec, plan: RoundPlan | None
    ) -> None:
        self.images = images.map() if isinstance(images, ImageFile) else images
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
        return self._plan.work(download, client_state, self._data(share, terms))

    def train_in_litert(
        self,
        trainable: bytes,
        settings: TrainingSettings,
        weights: Arrays,
        download: Download,
        share: Share,
        terms: Arrays,
    ) -> Upload:
        assert self._plan is not None
        data = self._data(share, terms)
        result = on_device.train_in_litert(_phone_model(trainable), settings, weights, data)
        return self._plan.upload(download, result)

    def logits(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self._outputs(weights, self.images[rows])[1]

    def feature_sums(self, weights: Arrays, share: Share) -> Arrays:
        features, _ = self._outputs(weights, share.images(self.images))
        return solved_head.feature_sums(features, share.labels, self._model.classes)

    def hits_by_class(self, weights: Arrays, other_head: Arrays, share: Share) -> np.ndarray:
        """A row for the model as it is, and one for it with the other last layer."""
        features, logits = self._outputs(weights, share.images(self.images))
        both = logits, solved_head.logits_of(features, other_head)
        hits = (each.argmax(axis=1) == share.labels for each in both)
        return np.stack([np.bincount(share.labels, each, self._model.classes) for each in hits])

    def phone_probabilities(self, model: bytes, rows: np.ndarray) -> np.ndarray:
        return _phone_model(model).probabilities(self.images[rows])

    def network_with(self, weights: Arrays) -> Network:
        self._network.load(weights)
        return self._network

    def _data(self, share: Share, terms: Arrays) -> Arrays:
        return {"images": share.images(self.images), "labels": share.labels, **terms}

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

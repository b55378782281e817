"""Makes `model_trainable.tflite`, with which an app trains by itself."""

import numpy as np
import tensorflow as tf

from lct_tf.data.drawing import made_up_picture
from lct_tf.export.convert import as_input_of
from lct_tf.export.flat_model import Signatures, to_tflite
from lct_tf.export.interpreter import IMAGE, INFER, PhoneModel
from lct_tf.export.rule import outputs
from lct_tf.models.network import Network
from lct_tf.on_device.optimized_model import Optimized
from lct_tf.settings import TrainingSettings
from lct_tf.trees import Arrays, Tree


def trainable_file(
    network: Network,
    settings: TrainingSettings,
    class_shares: np.ndarray,
    head_alone: bool = False,
    rule: Arrays | None = None,
) -> bytes:
    """Makes a model whose step is that of `train_locally` with these settings."""
    module = _Trainable(network, settings, class_shares, head_alone, rule or {})
    return to_tflite(module.signatures(), module.state)


def step_lowers_loss(trainable: bytes, batch_size: int) -> bool:
    """Tells whether a small step in LiteRT lowers the loss on its own batch."""
    model, random = PhoneModel(trainable), np.random.RandomState(0)
    batch = {
        "images": np.stack([made_up_picture(random, model.image_size) for _ in range(batch_size)]),
        "labels": np.arange(1, batch_size + 1, dtype=np.int32) % model.classes,
        "class_counts": np.ones(model.classes, np.float32),
        "learning_rate": np.full(1, 1e-4, np.float32),
    }
    before, after = (model.call("train", **batch)["loss"][0] for _ in range(2))
    return bool(after < before or after < 1e-3)


class _Trainable(Optimized):
    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        shares: np.ndarray,
        head_alone: bool,
        rule: Arrays,
    ) -> None:
        super().__init__(network, settings, network.others if head_alone else {})
        self._class_shares, self._rule = shares, rule

    def signatures(self) -> Signatures:
        model, batch, spec = self.network.model, self.settings.batch_size, tf.TensorSpec
        rgb = [*model.input_shape[1:3], 3]
        examples = {
            "images": spec([batch, *rgb], tf.uint8),
            "labels": spec([batch], tf.int32),
            "class_counts": spec(model.output_shape[1:]),
            "learning_rate": spec([1]),
        }
        return {
            INFER: (self.infer, {IMAGE: spec([1, *rgb], tf.uint8)}),
            "train": (self.train, examples),
            "get_weights": (self.get_weights, {"unused": spec([1])}),  # Java needs an input.
            "put_weights": (self.put_weights, {"weights": spec(self.state.weights.shape)}),
        }

    def infer(self, image: tf.Tensor) -> Tree:
        model = self.network.model
        [logits], _ = self.call(lambda rgb: model(as_input_of(model, rgb), training=False), image)
        return outputs(self._rule, logits)

    def train(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        class_counts: tf.Tensor,
        learning_rate: tf.Tensor,
    ) -> Tree:
        (gradient, loss, correct), others = self.call(self._gradient, images, labels, class_counts)
        self.step(gradient, learning_rate, others)
        return {"loss": loss[None] / self.settings.batch_size, "correct": correct[None]}

    def get_weights(self, unused: tf.Tensor) -> Tree:
        return {"weights": self.state.weights + 0 * unused}

    def _gradient(
        self, images: tf.Tensor, labels: tf.Tensor, class_counts: tf.Tensor
    ) -> list[tf.Tensor]:
        images, size = as_input_of(self.network.model, images), self.settings.batch_size
        class_shares = tf.constant(self._class_shares, tf.float32)
        return self.gradient(images, labels, tf.fill([size], 1 / size), class_counts, class_shares)

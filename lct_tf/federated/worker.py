"""Holds a worker process's state between calls: the images, the round plan and one model.

Importing this does not load TensorFlow, so that a site's connection can name its methods.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lct_tf import __version__, quiet
from lct_tf.data.dataset import ImageFile
from lct_tf.data.partitions import Share
from lct_tf.data.pixels import to_rgb
from lct_tf.evaluation.confidence import split_rule
from lct_tf.export.ranges import activation_sizes
from lct_tf.federated import feature_cache
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.models.pretrained.backbones import Backbone
from lct_tf.models.registry import ModelSpec
from lct_tf.on_device.scripts import Performer, TaskSignatures
from lct_tf.on_device.training import Training
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.federated.inference import ResidentModel


class Worker:
    def __init__(self, images: ImageFile | np.ndarray, job: Job, plan: RoundPlan | None) -> None:
        quiet.import_tensorflow()
        self.images = images.map() if isinstance(images, ImageFile) else images
        if self.images.shape[-1] < job.config.image_shape[-1]:  # Other sites have colour.
            self.images = to_rgb(self.images)
        self.job, self.model, self._source = job, job.model, images
        self._converted: tuple[Arrays, bytes] = {}, b""
        self._performer = Performer()
        if plan:
            self.plan = plan
            plan.load(is_client=True)

    @functools.cached_property
    def plan(self) -> RoundPlan:
        """Compiles the round if no plan was given, since a site accepts no foreign graph."""
        return round_plan("direct", self.job)

    @functools.cached_property
    def private_weights(self) -> Arrays:
        """Gives the weights that each client's private model starts with."""
        name, seed = self.plan.traits.private_model, self.job.config.settings.method.seed
        return self.initial_weights(self.model.named(name), (seed + 1) % 2**32) if name else {}

    def client_file(self, weights: Arrays, tasks: Sequence[TaskSignatures] = ()) -> bytes:
        """Makes a client file, which without `tasks` only trains. Frozen weights stay in it."""
        from lct_tf.federated import conversion

        return conversion.for_clients(self.job, weights, tasks)

    def range_files(self, float_model: bytes) -> tuple[list[int], bytes, bytes]:
        """Lists the model's activations, and makes the files that give and measure them."""
        from lct_tf.export.flatbuffer import with_activations
        from lct_tf.on_device.client_file import range_file

        sizes = activation_sizes(float_model)
        probe = with_activations(float_model, sizes)
        return list(sizes), probe, range_file(list(sizes.values()))

    def train_in_litert(self, weights: Arrays, data: Arrays) -> Arrays:
        """Runs the script that a phone would get."""
        settings, images = self.job.config.settings, data["images"]
        training = Training(settings.training, settings.method.sends_gradients, weights)
        script = training.script("model", "weights", np.arange(len(images)), data)

        def fetch(name: str) -> bytes:
            return self.client_file(weights) if name == "model" else training.vector.tobytes()

        return script.answer(self._performer.perform(script.calls, script.sends, images, fetch))

    def initial_weights(
        self,
        model: ModelSpec | None = None,
        seed: int | None = None,
        backbone: Backbone | None = None,
    ) -> Arrays:
        import keras

        from lct_tf.models.lct_photos import take_backbone
        from lct_tf.models.network import Network

        keras.utils.set_random_seed(self.job.config.settings.method.seed if seed is None else seed)
        built = (model or self.model).build()
        if backbone:
            take_backbone(built, backbone)
        return Network(built).arrays()

    def loaded(self, weights: Arrays) -> "ResidentModel":
        from lct_tf.federated.inference import resident_model

        resident = resident_model(self.model.fitted_to(weights))
        resident.network.load(split_rule(weights)[0])
        return resident

    def logits(self, weights: Arrays, rows: np.ndarray, scheme: str | None = None) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, self.model.classes))
        if scheme:
            return self.loaded(weights).outputs(self.images[rows], scheme)[-1]
        return self.held_out_outputs(weights, rows)[-1]

    def features(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self.held_out_outputs(weights, rows)[0]

    def held_out_outputs(self, weights: Arrays, rows: np.ndarray) -> list[np.ndarray]:
        return self.outputs(weights, _plain(rows))

    def outputs(self, weights: Arrays, share: Share) -> list[np.ndarray]:
        """Returns what enters the last layer, if that has the usual name, and the logits."""
        model = self.loaded(weights)
        if model.feature_shape and len(share.rows):
            return model.outputs_from(self.frozen_features(model, share))
        return model.outputs(share.images(self.images))

    def frozen_features(
        self, model: "ResidentModel", share: Share, is_mirrored: bool = False
    ) -> np.ndarray:
        """Returns what the model's frozen part makes of these images, from the cache if it can."""

        def compute() -> Iterator[np.ndarray]:
            for images in share.batches(self.images):
                yield model.frozen_features(images[:, :, ::-1] if is_mirrored else images)

        noise = share.image_noise and (share.image_noise, share.noise_seed)
        layers = self.model.fitted_to({}), self.job.config.code_fingerprint, __version__
        about = self._images_identity, layers, noise, is_mirrored
        weights = (each.numpy().tobytes() for each in model.network.frozen.values())
        identity = b"".join([repr(about).encode(), share.rows.astype(np.int64).tobytes(), *weights])
        shape = len(share.rows), *(model.feature_shape or ())
        return feature_cache.cached(identity, shape, compute)

    def with_frozen(self, frozen: Arrays) -> "ResidentModel":
        """Returns the model with these frozen weights. Its other weights are arbitrary."""
        from lct_tf.federated.inference import resident_model

        resident = resident_model(self.model)
        for name, variable in resident.network.frozen.items():
            variable.assign(frozen[f"frozen/{name}"])
        return resident

    @functools.cached_property
    def _images_identity(self) -> str:
        if isinstance(self._source, ImageFile):
            return f"{self._source} {self._source.path.stat().st_mtime_ns}"
        return hashlib.sha256(np.ascontiguousarray(self._source).data).hexdigest()

    def head_widths(self, weights: Arrays) -> dict[str, int]:
        return self.loaded(weights).head_widths()

    def evidence(
        self, weights: Arrays, rows: np.ndarray, *classes: np.ndarray
    ) -> np.ndarray | None:
        return self.loaded(weights).evidence(self.images[rows], *classes)

    def float_model(self, weights: Arrays) -> bytes:
        """Converts the model to TFLite. That takes seconds, so the last result is kept."""
        last = self._converted[0]
        is_same = last.keys() == weights.keys()
        if not (is_same and all(np.array_equal(each, last[p]) for p, each in weights.items())):
            self._converted = weights, self._to_tflite(weights)
        return self._converted[1]

    def _to_tflite(self, weights: Arrays, halves_weights: bool = False) -> bytes:
        from lct_tf.export.convert import to_float_model

        model = self.loaded(weights).network.model
        return to_float_model(model, halves_weights, split_rule(weights)[1])

    def export(self, form: str, weights: Arrays, ranges: Arrays, float_model: bytes = b"") -> bytes:
        """Makes a file for the phone. Another worker's `float_model` saves converting again."""
        from lct_tf.federated import conversion, finishing

        if form == "trainable":
            return conversion.trainable(self.job, weights)
        if form == "float16":
            float_model = self._to_tflite(weights, True)
        content = float_model or self.float_model(weights)
        about = finishing.Description.of(self.job.config)
        return finishing.from_float(about, form, content, ranges, split_rule(weights)[1])


def _plain(rows: np.ndarray) -> Share:
    return Share(rows, np.zeros_like(rows), 0.0, (0, 0))

"""What lives in a worker process between calls: the images, the round plan and one model.

Importing this does not load TensorFlow, so that a site's connection can name its methods.
"""

import functools
from typing import TYPE_CHECKING

import numpy as np

from lct_tf import quiet
from lct_tf.data.dataset import ImageFile
from lct_tf.data.pixels import to_rgb
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.models.registry import ModelSpec
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.federated.inference import ResidentModel


class Worker:
    def __init__(self, images: ImageFile | np.ndarray, job: Job, plan: RoundPlan | None) -> None:
        quiet.import_tensorflow()
        self.images = images.map() if isinstance(images, ImageFile) else images
        if self.images.shape[-1] < job.config.image_shape[-1]:  # Other sites have colour.
            self.images = to_rgb(self.images)
        self.job, self.model = job, job.model
        self._converted: tuple[Arrays, bytes] = {}, b""
        if plan:
            self.plan = plan
            plan.load(is_client=True)

    @functools.cached_property
    def plan(self) -> RoundPlan:
        """Compiles the round where none was given. A site takes no graph from outside."""
        return round_plan("direct", self.job)

    @functools.cached_property
    def private_weights(self) -> Arrays:
        """Gives the weights that each client's private model starts with."""
        name, seed = self.plan.traits.private_model, self.job.config.settings.method.seed
        return self.initial_weights(self.model.named(name), (seed + 1) % 2**32) if name else {}

    @functools.cached_property
    def trainable_model(self) -> PhoneModel:
        return PhoneModel(self.export("trainable", self.initial_weights(), {}))

    def initial_weights(self, model: ModelSpec | None = None, seed: int | None = None) -> Arrays:
        import keras

        from lct_tf.models.network import Network

        keras.utils.set_random_seed(self.job.config.settings.method.seed if seed is None else seed)
        return Network((model or self.model).build()).arrays()

    def loaded(self, weights: Arrays) -> "ResidentModel":
        from lct_tf.federated.inference import resident_model

        resident = resident_model(self.model.fitted_to(weights))
        resident.network.load(weights)
        return resident

    def logits(self, weights: Arrays, rows: np.ndarray, scheme: str | None = None) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, self.model.classes))
        return self.loaded(weights).outputs(self.images[rows], scheme)[-1]

    def features(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        return self.loaded(weights).outputs(self.images[rows])[0]

    def head_widths(self, weights: Arrays) -> dict[str, int]:
        return self.loaded(weights).head_widths()

    def float_model(self, weights: Arrays) -> bytes:
        """Converts the model to TFLite. That takes seconds, so the last result is kept."""
        from lct_tf.export.convert import to_float_model

        last = self._converted[0]
        if not (last and all(np.array_equal(each, last.get(p, ())) for p, each in weights.items())):
            self._converted = weights, to_float_model(self.loaded(weights).network.model)
        return self._converted[1]

    def export(self, form: str, weights: Arrays, ranges: Arrays, float_model: bytes = b"") -> bytes:
        """Makes a file for the phone. Another worker's `float_model` saves converting again."""
        from lct_tf.export.convert import to_float_model
        from lct_tf.federated import conversion

        if form == "trainable":
            return conversion.trainable(self.job, weights)
        if form == "float16":
            float_model = to_float_model(self.loaded(weights).network.model, True)
        content = float_model or self.float_model(weights)
        return conversion.from_float(self.job, form, content, ranges)

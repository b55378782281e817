"""Calibrates the int8 range of each activation, while each client's images stay with it."""

import numpy as np

from lct_tf import trees
from lct_tf.data.drawing import made_up_photographs, made_up_picture
from lct_tf.export import ranges
from lct_tf.federated.sampling import CALIBRATION_IMAGES
from lct_tf.federated.tasks import extremes, histograms
from lct_tf.runs.config import RunConfig
from lct_tf.stages.run import Run
from lct_tf.trees import Arrays


def calibrate(run: Run, weights: Arrays, float_model: bytes, method: str) -> Arrays:
    """Returns the ranges. A private run uses synthetic pictures, to keep its guarantee."""
    if run.config.settings.aggregation.privacy_flag:
        return ranges.of_images(float_model, method, _made_up(run.config))
    model = {"weights": weights, "float_model": float_model}

    def count(bounds: ranges.Ranges) -> ranges.Ranges:
        answers = run.backend.gather(histograms.TASK, model | {"bounds": ranges.named(bounds)})
        return ranges.numbered(trees.total(each for _, each in answers))

    reports = [ranges.Extremes.from_arrays(a) for _, a in run.backend.gather(extremes.TASK, model)]
    return ranges.agreed(float_model, method, reports, count)


def _made_up(config: RunConfig) -> np.ndarray:
    random, (height, width, channels) = np.random.RandomState(0), config.image_shape
    if config.settings.model.backbone or config.settings.aggregation.epsilon:
        return made_up_photographs(CALIBRATION_IMAGES // 4, config.image_shape)
    drawn = [made_up_picture(random, (height, width)) for _ in range(CALIBRATION_IMAGES)]
    return np.stack(drawn)[..., :channels]

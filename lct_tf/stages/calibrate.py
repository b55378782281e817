"""Agreeing on the int8 range of each activation, while each client's images stay with it."""

import numpy as np

from lct_tf import trees
from lct_tf.data.drawing import made_up_photographs, made_up_picture
from lct_tf.export import ranges
from lct_tf.federated.sampling import CALIBRATION_IMAGES
from lct_tf.federated.tasks import extremes, histograms
from lct_tf.runs.config import RunConfig
from lct_tf.stages.run import Run
from lct_tf.trees import Arrays

_FROM_HISTOGRAMS = {"percentile": ranges.percentile_range, "omse": ranges.least_error_range}


def calibrate(run: Run, weights: Arrays, float_model: bytes, method: str) -> Arrays:
    """A private run uses made-up pictures, since the clients' ranges would void its guarantee."""
    model = {"weights": weights, "float_model": float_model}
    if is_private := run.config.settings.aggregation.privacy_flag:
        pictures = _made_up(run.config)
        reports = [ranges.measure_extremes(float_model, pictures)]
    else:
        reports = list(map(ranges.Extremes.from_arrays, run.ask_sample(extremes.TASK, model)))
    found = ranges.mean_smoothed(reports) if method == "ema" else ranges.widest(reports)
    if choose := _FROM_HISTOGRAMS.get(method):
        if is_private:
            counts = ranges.count_values(float_model, pictures, found)
        else:
            answers = run.ask_sample(histograms.TASK, model | {"bounds": ranges.named(found)})
            counts = ranges.numbered(trees.total(answers))
        found = {index: choose(counts[index], bounds) for index, bounds in found.items()}
    return ranges.named(ranges.with_spreads(found, reports) | ranges.pixel_ranges(float_model))


def _made_up(config: RunConfig) -> np.ndarray:
    random, (height, width, channels) = np.random.RandomState(0), config.image_shape
    if config.settings.model.backbone or config.settings.aggregation.epsilon:
        return made_up_photographs(CALIBRATION_IMAGES // 4, config.image_shape)
    drawn = [made_up_picture(random, (height, width)) for _ in range(CALIBRATION_IMAGES)]
    return np.stack(drawn)[..., :channels]

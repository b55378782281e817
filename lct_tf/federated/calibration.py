"""Agreeing on activation ranges, while each client's images stay with it."""

from collections.abc import Callable

import numpy as np

from lct_tf import seeds
from lct_tf.data.partitions import Partition
from lct_tf.export import ranges
from lct_tf.export.golden import made_up_picture
from lct_tf.export.ranges import Ranges
from lct_tf.federated.holdings import Generated, Part
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker

_MOST_CLIENTS = 32
_IMAGES = 256  # In all.
_FROM_COUNTS = {"percentile": ranges.percentile_range, "omse": ranges.least_error_range}


def calibration_shares(partition: Partition, seed: int) -> list[Part]:
    """A few images at each of a sample of clients."""
    random = seeds.generator(seed, "calibration")
    clients = random.permutation(len(partition.client_names))[:_MOST_CLIENTS]
    shares = [partition.share(int(client), seed) for client in clients]
    return [s.part(random.permutation(len(s.rows))[: _IMAGES // len(shares)]) for s in shares]


def made_up_share(image_shape: tuple[int, int, int]) -> Part:
    random, (*size, channels) = np.random.RandomState(0), image_shape
    pictures = np.stack([made_up_picture(random, (size[0], size[1])) for _ in range(_IMAGES)])
    return Generated(pictures[..., :channels], np.zeros(_IMAGES, int))


def calibrate(runner: Runner, float_model: bytes, shares: list[Part], method: str) -> Ranges:
    return agreed_ranges(
        float_model,
        method,
        list(runner.map(_measure, ((float_model, share) for share in shares))),
        lambda bounds: list(runner.map(_count, ((float_model, each, bounds) for each in shares))),
    )


def agreed_ranges(
    float_model: bytes,
    method: str,
    reports: list[ranges.Extremes],
    count_within: Callable[[Ranges], list[dict[int, np.ndarray]]],
) -> Ranges:
    found = ranges.mean_smoothed(reports) if method == "ema" else ranges.widest(reports)
    if choose := _FROM_COUNTS.get(method):
        counts = count_within(found)
        found = {
            index: choose(np.sum([each[index] for each in counts], axis=0), bounds)
            for index, bounds in found.items()
        }
    return ranges.with_spreads(found, reports) | ranges.pixel_ranges(float_model)


def _measure(worker: Worker, float_model: bytes, share: Part) -> ranges.Extremes:
    return ranges.measure_extremes(float_model, share.images(worker.images))


def _count(worker: Worker, model: bytes, share: Part, bounds: Ranges) -> dict[int, np.ndarray]:
    return ranges.count_values(model, share.images(worker.images), bounds)

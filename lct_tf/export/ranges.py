"""Calibrates activation ranges for int8, from summaries that clients make of their images.

Clients first report extremes. For percentile and OMSE ranges they then count values into bins
between the overall extremes, and the counts are summed.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from lct_tf.data.pixels import to_rgb
from lct_tf.trees import Arrays, branch, flatten

# Maps a tensor's index to its lowest and highest value and, once calibrated, its deviation.
Ranges = dict[int, np.ndarray]

_BINS = 1024
_EMA_BATCH, _EMA_MOMENTUM = 8, 0.9
_TAIL = 1e-5  # The share of values that a percentile range leaves out at each end.


class Extremes(NamedTuple):
    """Holds the activation statistics that one client reports."""

    overall: Ranges
    smoothed: Ranges  # A moving average over its batches.
    changes: dict[int, np.ndarray]  # Mean squared differences from image to image, summed.
    images: int

    def to_arrays(self) -> Arrays:
        parts = {"overall": named(self.overall), "smoothed": named(self.smoothed)}
        return flatten({**parts, "changes": named(self.changes), "images": np.int64(self.images)})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Extremes":
        overall, smoothed, changes = (numbered(branch(arrays, kind)) for kind in cls._fields[:3])
        return cls(overall, smoothed, changes, max(int(arrays["images"]), 1))


def named(by_tensor: Ranges) -> Arrays:
    return {str(index): each for index, each in by_tensor.items()}


def numbered(arrays: Arrays) -> Ranges:
    """Undoes `named`, and leaves out whatever else travels with the ranges."""
    return {int(index): each for index, each in arrays.items() if index.isdigit()}


def measure_extremes(float_model: bytes, images: np.ndarray) -> Extremes:
    by_image: dict[int, list[tuple[float, float]]] = {}
    previous: dict[int, np.ndarray] = {}
    changes: dict[int, np.ndarray] = {}
    for index, values in _activations(float_model, images):
        by_image.setdefault(index, []).append((values.min(), values.max()))
        change = np.square(values - previous.get(index, values)).mean(dtype=np.float64)
        previous[index], changes[index] = values, np.asarray(changes.get(index, 0) + change)
    overall = {index: _span(pairs) for index, pairs in by_image.items()}
    smoothed = {index: _moving_average(pairs) for index, pairs in by_image.items()}
    return Extremes(overall, smoothed, changes, len(images))


def count_values(float_model: bytes, images: np.ndarray, bounds: Ranges) -> dict[int, np.ndarray]:
    counts = {index: np.zeros(_BINS, np.int64) for index in bounds}
    for index, values in _activations(float_model, images):
        low, high = bounds[index]
        bins = (values.ravel() - low) * (_BINS / max(high - low, 1e-30))
        counts[index] += np.bincount(bins.astype(int).clip(0, _BINS - 1), minlength=_BINS)
    return counts


def agreed(
    float_model: bytes, method: str, reports: list[Extremes], count: Callable[[Ranges], Ranges]
) -> Arrays:
    """Chooses the ranges by `method`. `count` gathers the histograms, if that needs them."""
    found = mean_smoothed(reports) if method == "ema" else widest(reports)
    if choose := {"percentile": percentile_range, "omse": least_error_range}.get(method):
        counts = count(found)
        found = {index: choose(counts[index], bounds) for index, bounds in found.items()}
    return named(with_spreads(found, reports) | pixel_ranges(float_model))


def of_images(float_model: bytes, method: str, images: np.ndarray) -> Arrays:
    """Chooses the ranges where all the images are at hand."""
    count = functools.partial(count_values, float_model, images)
    return agreed(float_model, method, [measure_extremes(float_model, images)], count)


def widest(reports: list[Extremes]) -> Ranges:
    return {index: _span([each.overall[index] for each in reports]) for index in reports[0].overall}


def mean_smoothed(reports: list[Extremes]) -> Ranges:
    sizes = [each.images for each in reports]
    return {
        index: np.average([each.smoothed[index] for each in reports], axis=0, weights=sizes)
        for index in reports[0].smoothed
    }


def with_spreads(found: Ranges, reports: list[Extremes]) -> Ranges:
    """Adds each tensor's standard deviation over images, which is the signal that it carries."""
    pairs = max(sum(each.images - 1 for each in reports), 1)
    return {
        index: np.append(bounds, np.sqrt(sum(each.changes[index] for each in reports) / pairs / 2))
        for index, bounds in found.items()
    }


def percentile_range(counts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    edges = np.linspace(bounds[0], bounds[1], len(counts) + 1)
    below = np.cumsum(counts) / counts.sum()
    return edges[[np.searchsorted(below, _TAIL, "right"), np.searchsorted(below, 1 - _TAIL) + 1]]


def least_error_range(counts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Shrinks the bounds towards zero to minimize the mean squared quantization error (OMSE)."""
    edges = np.linspace(bounds[0], bounds[1], len(counts) + 1)
    values = (edges[:-1] + edges[1:]) / 2
    candidates = np.linspace(1, 0.1, 91)[:, None] * [min(bounds[0], 0), max(bounds[1], 0)]
    low, high = candidates.T[..., None]
    clipping = (values - values.clip(low, high)) ** 2
    errors = np.where(clipping > 0, clipping, ((high - low) / 255) ** 2 / 12)
    return candidates[np.argmin(errors @ counts)]


def pixel_ranges(float_model: bytes) -> Ranges:
    """Returns black-to-white ranges for pixel tensors, so that dim data cannot make them clip."""
    shape = _interpreter(float_model).get_input_details()[0]["shape"]
    found: dict[int, list[tuple[float, float]]] = {}
    aside = rule_tensors(float_model)
    for shade in 0, 255:
        for index, values in _activations(float_model, np.full(shape, shade, np.uint8)):
            if index in aside:
                continue
            if values.shape not in (tuple(shape), (*shape[:3], 1)):
                break
            found.setdefault(index, []).append((values.min(), values.max()))
    return {index: _span(pairs) for index, pairs in found.items()}


def rule_tensors(float_model: bytes) -> set[int]:
    """Finds the computed tensors that the first output does not need.

    Names would not tell them, as the converter drops a scope from some operators that it moves.
    """
    interpreter = _interpreter(float_model)
    needed, others = {interpreter.get_output_details()[0]["index"]}, set[int]()
    for op in reversed(interpreter._get_ops_details()):
        if needed.isdisjoint(op["outputs"]):
            others.update(map(int, op["outputs"]))
        else:
            needed.update(op["inputs"])
    return others


def activation_sizes(float_model: bytes) -> dict[int, int]:
    blank = np.zeros(_interpreter(float_model).get_input_details()[0]["shape"], np.uint8)
    return {index: values.size for index, values in _activations(float_model, blank)}


def channel_means(float_model: bytes, images: np.ndarray) -> dict[int, np.ndarray]:
    means: dict[int, np.ndarray] = {}
    for index, values in _activations(float_model, images):
        rows = values.reshape(-1, *values.shape[-1:])
        means[index] = means.get(index, 0) + rows.mean(axis=0) / len(images)
    return means


def _span(pairs: Iterable[Iterable[float]]) -> np.ndarray:
    lows, highs = zip(*pairs, strict=True)
    return np.array([min(lows), max(highs)], np.float64)


def _moving_average(pairs: list[tuple[float, float]]) -> np.ndarray:
    average = _span(pairs[:_EMA_BATCH])
    for start in range(_EMA_BATCH, len(pairs), _EMA_BATCH):
        average += (1 - _EMA_MOMENTUM) * (_span(pairs[start : start + _EMA_BATCH]) - average)
    return average


def _interpreter(float_model: bytes) -> Interpreter:
    return Interpreter(
        model_content=float_model,
        num_threads=1,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )


def _activations(float_model: bytes, images: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields every computed float tensor for each image, in execution order."""
    interpreter = _interpreter(float_model)
    interpreter.allocate_tensors()
    first = interpreter.get_input_details()[0]["index"]
    computed = [int(index) for op in interpreter._get_ops_details() for index in op["outputs"]]
    for image in images:
        interpreter.set_tensor(first, to_rgb(image)[None].astype(np.float32))
        interpreter.invoke()
        for index in first, *computed:
            if (values := interpreter.get_tensor(index)).dtype == np.float32:
                yield index, values

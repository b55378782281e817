"""Bounds one phone's influence on a pooled answer, since anyone with the code can join.

A cap on its images bounds its part in a sum. A quantile or a maximum can be set by a single image,
so there the phone that reaches farthest is also held near the next one. Those functions change the
answers in place, and yield the phones that they have changed.
"""

import math
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.confidence import DISTANCES
from lct_tf.evaluation.odds import odds_edges
from lct_tf.federated.validation import can_be_overruled
from lct_tf.trees import Arrays

_TIMES_MEDIAN, _LOWEST_CAP = 2, 10
_TIMES_NEXT = 3  # How much farther one phone's numbers may reach than any other's.
_TIMES_NEXT_SQUARED = 30  # The same for squared changes, which differ more among honest phones.
_LOG_ODDS_MARGIN = 2


def cap_of(sizes: Sequence[int]) -> int:
    """Returns the most images that one of these phones may count for."""
    # The median of two would follow the larger one.
    usual = statistics.median(sizes) if len(sizes) > 2 else min(sizes)
    return max(int(_TIMES_MEDIAN * usual), _LOWEST_CAP)


def sampled(rows: np.ndarray, cap: int) -> np.ndarray:
    """Takes rows at even steps. They are sorted by class, so the classes keep their shares."""
    count = min(len(rows), cap)
    return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def scaled(answer: Arrays, factor: float) -> Arrays:
    """Scales sums down with their counts, or else the weight and the metrics of an update."""
    kept = "message/" if "weight" in answer else ()
    return {path: a if path.startswith(kept) else a * factor for path, a in answer.items()}


def limit_training_loss(answers: Mapping[int, Arrays], classes: int) -> Iterator[int]:
    """Clips a phone's reported loss, so that it cannot make the run look diverged."""
    means = {n: a["metrics/loss"] / a["metrics/examples"] for n, a in answers.items()}
    limit = max(_limit(means), _TIMES_NEXT * math.log(classes))
    for client in (n for n in answers if not 0 <= means[n] <= limit):
        loss = np.clip(means[client], 0, limit)
        answers[client]["metrics/loss"] = loss * answers[client]["metrics/examples"]
        yield client


def limit_ranges(answers: Mapping[int, Arrays], aside: Collection[str] = ()) -> Iterator[int]:
    """Clips each tensor's range, and its mean squared change from image to image.

    The tensors whose numbers are in `aside` are left as they are.
    """
    paths = next(iter(answers.values()), ())
    for path in (path for path in paths if "/" in path and path.split("/")[-1] not in aside):
        is_squared = path.startswith("changes/")
        terms = {n: max(a["images"] - 1, 1) if is_squared else 1 for n, a in answers.items()}
        reaches = {n: np.abs(a[path]).max() / terms[n] for n, a in answers.items()}
        limit = _limit(reaches, _TIMES_NEXT_SQUARED if is_squared else _TIMES_NEXT)
        for client in (n for n in answers if reaches[n] > limit):
            bound = limit * terms[client]
            answers[client][path] = answers[client][path].clip(-bound, bound)
            yield client


def limit_features(answers: Mapping[int, Arrays]) -> Iterator[int]:
    """Scales down a phone's feature sums if, per image, they far exceed the others'."""
    squares = {
        n: np.linalg.norm(a["message/products"]) / a["counts"].sum() for n, a in answers.items()
    }
    limit = _limit(squares)
    for client in (n for n in answers if squares[n] > limit):
        answers[client]["message/products"] *= limit / squares[client]
        answers[client]["message/by_class"] *= math.sqrt(limit / squares[client])
        yield client


def limit_tails(answers: Mapping[int, Arrays], weights: Arrays) -> Iterator[int]:
    """Clips the histogram tails that set the limit for unfamiliar images, and the threshold."""
    for view in trees.branch(weights, "rule/gaussians"):
        name = f"{view}_distances"
        histograms = {n: a[name] for n, a in answers.items() if name in a}
        yield from _limit_tail(histograms, np.log(DISTANCES), math.log(_TIMES_NEXT))
    # Only calibrated odds, of two classes, are used for a threshold.
    if "rule/scale" in weights and all(len(a["odds"]) == 2 for a in answers.values()):
        for label in 0, 1:
            histograms = {n: a["odds"][label, 1, ::-1] for n, a in answers.items()}
            yield from _limit_tail(histograms, -odds_edges(2)[::-1], _LOG_ODDS_MARGIN)


def _limit_tail(bins: Mapping[int, np.ndarray], values: np.ndarray, margin: float) -> Iterator[int]:
    tops = {n: values[np.flatnonzero(each)[-1]] for n, each in bins.items() if each.any()}
    if len(tops) < 3:
        return
    *_, second, first = sorted(tops, key=tops.__getitem__)
    end, own = np.searchsorted(values, tops[second] + margin, "right"), bins[first]
    if own[end:].any() and can_be_overruled(own.sum(), sum(map(np.sum, bins.values()))):
        own[end - 1] += own[end:].sum()
        own[end:] = 0
        yield first


def _limit(values: Mapping[int, float], times: float = _TIMES_NEXT) -> float:
    """Returns a multiple of the second largest value. Of two phones, either may be the liar."""
    return (times * sorted(values.values())[-2] if len(values) > 2 else 0) or math.inf

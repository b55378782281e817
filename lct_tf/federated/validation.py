"""Checks that remote clients' answers are plausible, beyond having the right shape."""

import math
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.confidence import SCALES
from lct_tf.federated.plan import global_weights
from lct_tf.training.solved_head import from_triangle
from lct_tf.trees import Arrays

_ABSURD = 10  # A norm this many times the other sites', or the model's, is implausible.
_ROUNDING = 1e-3  # The relative error that a phone's float32 sums may have.
_TEMPERATURE_RATIO = 2  # How far one client may move the temperature that the others call for.


def count_fault(answer: Arrays, images: int, local_epochs: float, most: int) -> str | None:
    """Checks an update against its client's `images`, and any other counts against `most`."""
    if "weight" in answer:
        counts = answer["metrics/correct"], answer["metrics/examples"]
        is_sound = all(0 <= count <= images * local_epochs + 1 for count in counts)
        is_sound = is_sound and 0 < float(answer["weight"]) <= images
        return None if is_sound else "claims an absurd number of images"
    tables = (each for each in answer.values() if each.dtype.kind == "i")
    is_sound = all(0 <= each.min() <= each.max() <= most for each in tables)
    if not is_sound or not _add_up(answer, most):
        return "sent absurd counts"
    return None if "losses" not in answer or _are_losses(answer) else "sent impossible losses"


def histogram_totals(answer: Arrays) -> set[int]:
    """Returns the totals of the tables in which each image is counted exactly once."""
    names = (n for n in answer if n in ("confusion", "binned") or n.endswith("_distances"))
    return {int(each.sum()) for each in (*map(answer.__getitem__, names), *answer.get("odds", ()))}


def can_be_overruled(own_images: int, all_images: int) -> bool:
    """Tells whether the other clients hold enough of the images to judge this one by."""
    return 4 * own_images <= 3 * all_images


def limit_losses(answers: Mapping[int, Arrays]) -> Iterator[int]:
    """Scales down the losses of a client that alone moves the temperature far, and yields it."""
    sizes = {n: size for n, each in answers.items() if (size := each["odds"][0].sum())}
    if len(sizes) < 3:
        return
    doubt = 1 / (sum(sizes.values()) + 2)  # As in `best_scale`.
    curves = {n: np.array([1 - doubt, doubt]) @ answers[n]["losses"] for n in sizes}
    others = {n: np.sum([curves[m] for m in sizes if m != n], axis=0) for n in sizes}

    def pull(client: int, factor: float = 1) -> float:
        pooled, own = np.argmin(others[client] + factor * curves[client]), others[client].argmin()
        if others[client][pooled] - others[client][own] < 1:  # The loss is too flat to tell.
            return 0
        return abs(math.log(SCALES[pooled] / SCALES[own]))

    client, factor = max(sizes, key=pull), 1.0
    if can_be_overruled(sizes[client], sum(sizes.values())):
        while pull(client, factor) > math.log(_TEMPERATURE_RATIO):
            factor /= 2
    if factor < 1:
        answers[client]["losses"] = factor * answers[client]["losses"]
        yield client


def outsized(
    norms: Mapping[int, tuple[float, float]], images: Mapping[int, float], state: Arrays
) -> list[int]:
    """Lists the clients whose message dwarfs the others', and is larger than the model.

    It takes the norm and the weight of each encoded message.
    """
    # Whether a message grows with its client's weight or with its size is up to the algorithm.
    by_weight = {client: norm / weight for client, (norm, weight) in norms.items()}
    by_size = {client: norm / images[client] for client, (norm, _) in norms.items()}
    model = trees.norm(global_weights(state))
    return sorted(_outliers(by_weight, model) & _outliers(by_size))


def outsized_sums(answers: Mapping[int, Arrays]) -> list[int]:
    """Lists the clients, among three or more, whose sums or ranges are 100 times the usual."""
    norms = {}
    for client, answer in answers.items():
        if "counts" in answer:
            norms[client] = trees.norm(trees.branch(answer, "message")) / answer["counts"].sum()
        elif ranges := trees.branch(answer, "overall"):
            norms[client] = trees.norm(ranges)
    roots = {client: norm**0.5 for client, norm in norms.items()}
    return sorted(_outliers(roots)) if len(roots) > 2 else []


def are_sums(answer: Arrays) -> bool:
    """Checks that sums of features or thumbnails imply no negative variance."""
    products = from_triangle(answer["message/products"])
    sums = np.atleast_2d(answer.get("message/by_class", answer.get("message/total", 0)))
    counts = np.reshape(answer.get("counts", answer.get("count", 0)), [-1, 1])
    scatter = products - sums.T @ (sums / np.maximum(counts, _ROUNDING))
    try:
        np.linalg.cholesky(scatter + (_ROUNDING * np.trace(products) + 1e-9) * np.eye(len(scatter)))
    except np.linalg.LinAlgError:
        return False
    return True


def is_destructive(before: Arrays, after: Arrays) -> bool:
    old, new = global_weights(before), global_weights(after)
    change = trees.norm({path: new[path] - old[path] for path in old if "statistics/" not in path})
    return not (trees.all_finite(after) and change <= _ABSURD * trees.norm(old))


def _add_up(answer: Arrays, most: int) -> bool:
    """Checks that all tables count the same images, and that no part exceeds its whole."""
    images = max(totals := histogram_totals(answer), default=most)
    hits = (answer[name].sum(axis=-1).max() for name in ("class_hits", "hits") if name in answer)
    in_bins = (answer[name] for name in ("binned_hits", "binned_confidence") if name in answer)
    return bool(
        len(totals) <= 1
        and max(hits, default=0) <= images <= most
        and 0 <= float(answer.get("probability_gap", 0)) <= (1 + _ROUNDING) * images
        and all(((a >= 0) & (a <= (1 + _ROUNDING) * answer["binned"])).all() for a in in_bins)
    )


def _are_losses(answer: Arrays) -> bool:
    """Tells whether losses are possible: positive, convex in the scale, and chance at 0."""
    losses, images = answer["losses"], answer["odds"][0].sum()
    rises = losses - images * math.log(len(answer["odds"]))
    slopes = np.minimum.accumulate((rises / SCALES)[:, ::-1], axis=1)[:, ::-1]
    slack = _ROUNDING * (images + np.abs(losses)) if images else 0
    return bool(((-slack <= losses) & (rises <= slopes * SCALES + slack)).all())


def _outliers(norms: Mapping[int, float], least: float = 0) -> set[int]:
    def usual(client: int) -> float:
        others = [norms[other] for other in norms if other != client]
        return statistics.median_low(others or [np.inf])

    return {client for client, norm in norms.items() if norm > max(least, _ABSURD * usual(client))}

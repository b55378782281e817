"""Whether updates of the right shape are also of a believable size."""

import statistics
from collections.abc import Mapping

import numpy as np

from lct_tf import trees
from lct_tf.federated.plan import global_weights
from lct_tf.trees import Arrays

_ABSURD = 10  # Times the other sites' updates, or the model's own norm.


def false_claim(update: Arrays, images: int, local_epochs: float) -> str | None:
    counts = update["metrics/correct"], update["metrics/examples"]
    if 0 < update["weight"] <= images and all(0 <= n <= images * local_epochs + 1 for n in counts):
        return None
    return "claims an absurd number of images"


def outsized(
    updates: Mapping[str, Arrays], images: Mapping[str, int], state: Arrays, is_weighted: bool
) -> list[str]:
    """The sites whose message dwarfs the others', and is larger than the model."""
    norms = {site: trees.norm(trees.branch(each, "message")) for site, each in updates.items()}
    # Whether a message grows with its site's weight or with its size is up to the algorithm.
    by_weight = {site: norm / float(updates[site]["weight"]) for site, norm in norms.items()}
    by_size = {site: norm / images[site] for site, norm in norms.items()}
    model = trees.norm(global_weights(state))
    return sorted(_outliers(by_weight if is_weighted else norms, model) & _outliers(by_size))


def would_wreck(before: Arrays, after: Arrays) -> bool:
    old, new = global_weights(before), global_weights(after)
    change = trees.norm({path: new[path] - old[path] for path in old if "statistics/" not in path})
    return not (trees.all_finite(after) and change <= _ABSURD * trees.norm(old))


def _outliers(norms: Mapping[str, float], least: float = 0) -> set[str]:
    def usual(site: str) -> float:
        return statistics.median_low([norms[other] for other in norms if other != site] or [np.inf])

    return {site for site, norm in norms.items() if norm > max(least, _ABSURD * usual(site))}

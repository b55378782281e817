"""The order in which classes and clients are shown."""

import statistics
from collections.abc import Iterable
from typing import Any


def worst_first(rows: Iterable[dict[str, Any]], score: str) -> list[dict[str, Any]]:
    """Rows without that score come last."""
    return sorted(rows, key=lambda row: (row[score] is None, row[score]))


def mean_scores(personal: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Over the clients that have test images."""
    scored = [record for record in personal if record["alone"] is not None]
    names = ("alone", "federated", "personalized") if scored else ()
    return {name: statistics.fmean(record[name] for record in scored) for name in names}

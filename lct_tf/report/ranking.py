"""Orders and sums up the scores of classes and clients for display."""

import statistics
from collections.abc import Iterable
from typing import Any


def worst_first(rows: Iterable[dict[str, Any]], score: str) -> list[dict[str, Any]]:
    """Sorts the rows by rising score. Those without one come last."""
    return sorted(rows, key=lambda row: (row[score] is None, row[score]))


def mean_scores(personal: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Averages each accuracy over the clients that have test images."""
    scored = [record for record in personal if record["alone"] is not None]
    names = ("alone", "federated", "personalized") if scored else ()
    return {name: statistics.fmean(record[name] for record in scored) for name in names}


def omissions(sites: list[dict[str, Any]] | None) -> str:
    """Says which sites the model or its scores leave out. It is empty if none."""
    sentences = {
        "rounds": "No update of {} counted.",
        "test_images": "No test image of {} was scored.",
    }
    return " ".join(
        sentence.format(", ".join(names))
        for key, sentence in sentences.items()
        if (names := [each["site"] for each in sites or [] if each[key] == 0])
    )

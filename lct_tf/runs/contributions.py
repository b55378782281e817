"""Counts what each real site contributed to a run's model and its scores."""

import collections
from typing import Any

from lct_tf.runs.folder import RunFolder

Contribution = dict[str, Any]


def contributions(
    folder: RunFolder, last_round: int | None, scores: dict[str, Any] | None
) -> list[Contribution] | None:
    """Lists every site of the run, up to `last_round` or else so far. A simulation has none."""
    if not folder.config().at_sites:
        return None
    partition = folder.partition()
    rounds = collections.Counter(
        site for record in folder.history()[:last_round] for site in record["sites"]
    )
    scored = {each["client"]: each["examples"] for each in scores["by_client"]} if scores else {}
    return [
        {
            "site": site,
            "rounds": rounds[site],
            "training_images": int(size) if rounds[site] else 0,
            "test_images": scored.get(site),
        }
        for site, size in zip(partition.client_names.tolist(), partition.client_sizes, strict=True)
    ]

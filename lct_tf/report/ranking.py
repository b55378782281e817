"""The order in which classes and clients are shown."""

from collections.abc import Iterable
from typing import Any


def worst_first(rows: Iterable[dict[str, Any]], score: str) -> list[dict[str, Any]]:
    """Rows without that score come last."""
    return sorted(rows, key=lambda row: (row[score] is None, row[score]))

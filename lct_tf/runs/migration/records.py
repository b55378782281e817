"""Completes the JSON that earlier releases stored, with what they did before an option existed."""

from collections.abc import Mapping
from typing import Any

_SETTINGS = {"group_duplicates": False, "max_crop": 1}
_RENAMED = {"clip_norm": "grad_clip_norm", "clipping_norm": "update_clip_norm"}
_TERMS = _SETTINGS | {"confidence_images": 0, "independent_splits": False, "earlier_runs": {}}


def config(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = {_RENAMED.get(name, name): each for name, each in stored["settings"].items()}
    given = [_RENAMED.get(name, name) for name in stored["given"]]
    return {**stored, "settings": _SETTINGS | settings, "given": given}


def terms(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Completes the terms by which a site read and split its images."""
    return {**_TERMS, **stored}


def ledger(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the unit of privacy. What held for each patient also held for each image."""
    return {"unit": "client" if "sampling_rate" in stored else "image", **stored}

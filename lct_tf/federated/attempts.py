"""Retries a request when too few clients gave a valid answer."""

import logging
from collections.abc import Callable
from typing import TypeVar

from lct_tf.errors import RunError

_log = logging.getLogger(__name__)
_ATTEMPTS = 3
Value = TypeVar("Value")


class Shortfall(Exception):
    """Too few clients gave a valid answer, so the request may be retried."""


def require(answers: int, needed: int, kind: str = "sites") -> None:
    if answers < needed:
        raise Shortfall(f"{answers} of the {needed} {kind} that it needs gave a sound answer")


def retry(title: str, attempt: Callable[[], Value]) -> Value:
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except Shortfall as error:
            _log.warning("%s came to nothing: %s.", title, why := error)
    raise RunError(f"{title} failed {_ATTEMPTS} times: {why}. Every finished round is kept.")

"""Parses the settings of a comparison, such as `prox: algorithm=fedprox mu=0.01|0.1`."""

import itertools
import math
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from lct_tf.errors import InputError
from lct_tf.options import accept, parse_value
from lct_tf.settings import VARIED_OPTIONS

_MOST_CANDIDATES = 256


class Variant(NamedTuple):
    name: str
    values: dict[str, list[Any]]  # An option with several values is tuned.

    def candidates(self) -> list[dict[str, Any]]:
        choices = itertools.product(*self.values.values())
        return [dict(zip(self.values, choice, strict=True)) for choice in choices]


def variant_of(text: str) -> Variant:
    return _checked(*_parsed(text))


def variants_of(
    settings: str | Iterable[str] | Mapping[str, Mapping[str, Any]],
    own_names: Callable[[str | None], Collection[str]] = lambda algorithm: (),
) -> list[Variant]:
    """Parses the settings. `own_names` lists an algorithm's own options, which go unchecked."""
    if isinstance(settings, Mapping):
        named = list(settings.items())
    else:
        named = [_parsed(text) for text in ([settings] if isinstance(settings, str) else settings)]
    names = [name for name, _ in named]
    if not names:
        raise InputError("There is no setting to compare.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two settings are named {twice[0]!r}.")
    return [_checked(name, options, own_names) for name, options in named]


def _checked(
    name: str,
    options: Mapping[str, Any],
    own_names: Callable[[str | None], Collection[str]] = lambda algorithm: (),
) -> Variant:
    values = {k: [*v] if isinstance(v, list | tuple) else [v] for k, v in options.items()}
    try:
        own = {key for each in values.get("algorithm", [None]) for key in own_names(each)}
        for key in (key for key in values if key not in own):
            accepted = [accept({key: each}, VARIED_OPTIONS) for each in values[key]]
            values[key] = [next(iter(each.values()), None) for each in accepted]
    except InputError as error:
        raise InputError(f"In the setting {name!r}: {error}") from None
    count = math.prod(map(len, values.values()))
    if not 0 < count <= _MOST_CANDIDATES:
        raise InputError(f"{name!r} has {count} candidates; it needs 1 to {_MOST_CANDIDATES}.")
    return Variant(name, values)


def _parsed(text: str) -> tuple[str, Mapping[str, Any]]:
    """Splits a setting into its name and options. An unnamed one is named by its whole text."""
    named = re.fullmatch(r"([^=]+?):(?:\s+|$|(?=[\w-]+=))(.*)", text.strip(), re.DOTALL)
    name, rest = named.groups() if named else (text.strip(), text)
    kinds = {each.name: each.kind for each in VARIED_OPTIONS}
    options = {}
    try:
        words = shlex.split(rest)
    except ValueError as error:
        raise InputError(f"Cannot read the setting {text!r}: {error}.") from None
    for word in words:
        key, has_value, values = word.removeprefix("--").partition("=")
        if not has_value and kinds.get(key) is not bool:
            raise InputError(
                f"Cannot read {word!r} in {text!r}: write it as 'name: option=value ...'."
            )
        options[key] = [
            parse_value(each, kinds.get(key, str))
            for each in (values or "true" * (not has_value)).split("|")
        ]
    return name, options

"""Declares and validates options, each once for the API, the flags and the help."""

import ast
import contextlib
import csv
import dataclasses
import difflib
import inspect
import math
import numbers
import os
import re
import typing
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from lct_tf.errors import InputError

Group = TypeVar("Group", bound="Options")


@dataclasses.dataclass(frozen=True)
class Rule:
    help: str
    choices: tuple[str, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    kind: type
    default: Any
    heading: str
    rule: Rule

    def checked(self, value: Any) -> Any:
        """Returns the value as a plain `kind`, or raises an error that names the option."""
        value, rule = self._converted(value), self.rule
        if rule.choices and value not in rule.choices:
            raise self._refusal(value, f"one of {', '.join(rule.choices)}")
        if rule.at_least is not None and value < rule.at_least:
            raise self._refusal(value, f"at least {rule.at_least}")
        if rule.above is not None and value <= rule.above:
            raise self._refusal(value, f"above {rule.above}")
        if rule.at_most is not None and value > rule.at_most:
            raise self._refusal(value, f"at most {rule.at_most}")
        if rule.below is not None and value >= rule.below:
            raise self._refusal(value, f"below {rule.below}")
        return value

    def _converted(self, value: Any) -> Any:
        if self.kind is bool:
            wanted, fits = "true or false", isinstance(value, bool)
        elif self.kind is int:
            wanted, fits = "a whole number", isinstance(value, numbers.Integral)
        elif self.kind is float:
            wanted = "a finite number"
            fits = isinstance(value, numbers.Real) and math.isfinite(value)
        else:
            if isinstance(value, Mapping) and self.name.endswith("_options"):
                value = ",".join(f"{key}={each}" for key, each in value.items())
            wanted = "some text"
            fits = isinstance(value, str | os.PathLike | numbers.Integral) and value != ""
        if not fits:
            raise self._refusal(value, wanted)
        return self.kind(value)

    def _refusal(self, value: Any, wanted: str) -> InputError:
        return InputError(f"--{self.name} must be {wanted}, not {value!r}.")


def option(default: Any, help: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **limits)})


@dataclasses.dataclass(frozen=True)
class Options:
    """Validates a group of options. A subclass's docstring is its heading in the help."""

    def __post_init__(self) -> None:
        for declared in self.declared():
            value = getattr(self, declared.name)
            if value is not None or declared.default is not None:
                object.__setattr__(self, declared.name, declared.checked(value))

    @classmethod
    def declared(cls) -> list[Option]:
        hints = typing.get_type_hints(cls)  # The kind of `int | None` is `int`.
        kinds = {name: (typing.get_args(hint) or [hint])[0] for name, hint in hints.items()}
        headings = {
            name: str(c.__doc__) for c in cls.__mro__ for name in inspect.get_annotations(c)
        }
        return [
            Option(f.name, kinds[f.name], f.default, headings[f.name], **f.metadata)
            for f in dataclasses.fields(cls)
        ]

    @classmethod
    def only(cls, *names: str) -> list[Option]:
        return [declared for declared in cls.declared() if declared.name in names]

    @classmethod
    def pick(cls: type[Group], values: Mapping[str, Any]) -> Group:
        """Builds this group from the `values` that belong to it, and ignores the others."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: values[name] for name in names if name in values})


def options_of(*groups: type[Options], without: Collection[str] = ()) -> list[Option]:
    return [each for group in groups for each in group.declared() if each.name not in without]


def accept(values: Mapping[str, Any], options: Collection[Option]) -> dict[str, Any]:
    """Checks the given values. None counts as not given."""
    by_name = {declared.name: declared for declared in options}
    for name in values:
        if name not in by_name:
            raise InputError(f"There is no option {name!r} here.{suggestion(name, by_name)}")
    return {name: by_name[name].checked(v) for name, v in values.items() if v is not None}


def parse_value(text: str, kind: type | None) -> Any:
    """Reads an option's value from text. What does not parse is left for its check to refuse."""
    if kind is not str:
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    return text


def listed_names(text: str | None, flag: str, example: str) -> list[str]:
    row = next(csv.reader([" ".join((text or "").split())], skipinitialspace=True), [])
    names = [name.strip() for name in row if name.strip()]
    if len(names) < 2:
        raise InputError(f"{flag} needs at least two names, such as {example}.")
    # Single letters may be classes in both cases.
    if len({name.casefold() if len(name) > 1 else name for name in names}) < len(names):
        raise InputError(f"{flag} has a name twice.")
    return names


def suggestion(word: str, known: Collection[str]) -> str:
    """Offers the closest known name, and any that is nearly as close."""
    ratios = {each: difflib.SequenceMatcher(None, word, each).ratio() for each in known}
    least = max([0.68, *ratios.values()]) - 0.08
    close = sorted((each for each in known if ratios[each] >= least), key=lambda n: -ratios[n])
    return f" Did you mean {' or '.join(close[:3])}?" if close else ""


def plain_name(name: str) -> str:
    """Normalizes a name, so that Fashion-MNIST and fashion_mnist compare equal."""
    return re.sub("[^a-z0-9]", "", name.lower())

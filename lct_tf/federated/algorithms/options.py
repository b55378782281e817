"""An algorithm's options are the parameters of its `build` function, after the first.

In our own algorithms, one without a default is a flag of the same name.
"""

import importlib
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from lct_tf import quiet, user_code
from lct_tf.errors import InputError
from lct_tf.options import Option, Rule, accept, parse_value, suggestion
from lct_tf.settings import TrainingSettings
from lct_tf.settings.algorithms import ALGORITHMS

_FLAG = "algorithm_options"


def builder(name: str) -> Callable[..., Any]:
    if user_code.is_named(name):
        return user_code.function(name)
    quiet.import_tensorflow()
    return importlib.import_module(f"{__package__}.{name}").build


def own_names(name: str) -> set[str]:
    """Lists the options that are not flags."""
    is_known = user_code.is_named(name) or name in ALGORITHMS
    return {key for key in _declared(name) if not _is_flag(name, key)} if is_known else set()


def arguments(name: str, training: TrainingSettings) -> dict[str, Any]:
    """Returns the keyword arguments for an algorithm's `build`, and ignores other options."""
    given, found = parsed(training.algorithm_options), {}
    for key, parameter in _declared(name).items():
        if _is_flag(name, key):
            found[key] = getattr(training, key)
        elif key in given:
            found[key] = _typed(parameter, given[key])
        elif parameter.default is parameter.empty:
            raise InputError(f"{user_code.short(name)} needs --{_FLAG}={key}=VALUE.")
    return found


def settled(given: Mapping[str, Any], name: str | None) -> dict[str, Any]:
    """Validates and normalizes --algorithm_options, and moves those that are flags out of it."""
    if not (options := parsed(given.get(_FLAG))):
        return dict(given)
    if not name:
        raise InputError(f"--{_FLAG} needs an --algorithm.")
    declared, values = _declared(name), {}
    for key, text in sorted(options.items()):
        if key not in declared:
            known = suggestion(key, declared) or f" It has {', '.join(declared) or 'none'}."
            raise InputError(f"{user_code.short(name)} has no option {key!r}.{known}")
        values[key] = _typed(declared[key], text)
    flags = {key: values.pop(key) for key in list(values) if _is_flag(name, key)}
    for key in (key for key in flags if given.get(key, flags[key]) != flags[key]):
        raise InputError(f"--{key} and --{_FLAG} give {key} two values.")
    rest = {key: each for key, each in given.items() if key != _FLAG}
    return rest | accept(flags | {_FLAG: values or None}, TrainingSettings.declared())


def check_at_least_zero(**values: float) -> None:
    for name in (name for name, each in values.items() if not 0 <= each < math.inf):
        raise InputError(f"The option {name} must be at least 0, not {values[name]}.")


def parsed(text: str | None) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(",")] if text else []
    if not all(key.strip().isidentifier() and value.strip() for key, _, value in pairs):
        raise InputError(f"--{_FLAG} is written as name=value,name=value; not {text!r}.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _declared(name: str) -> dict[str, inspect.Parameter]:
    _, *rest = inspect.signature(builder(name)).parameters.values() or [None]
    return {p.name: p for p in rest if p and p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}


def _is_flag(name: str, key: str) -> bool:
    return not user_code.is_named(name) and _declared(name)[key].default is inspect.Parameter.empty


def _typed(parameter: inspect.Parameter, text: str) -> Any:
    """Reads a value as its parameter's default or annotation suggests."""
    has_default = parameter.default not in (parameter.empty, None)
    kind = type(parameter.default) if has_default else parameter.annotation
    value = parse_value(text, kind)
    if kind is int and parameter.annotation is not int and isinstance(value, float):
        kind = float  # A default of 1 alone does not rule 0.5 out.
    declared = Option(f"{_FLAG}: {parameter.name}", kind, None, "", Rule(""))
    return declared.checked(value) if kind in (bool, int, float) else value

"""Loads and calls the functions that users name as `file.py:function`."""

import contextlib
import functools
import hashlib
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from lct_tf import quiet
from lct_tf.errors import InputError, LctError

FLAGS = ("model", "algorithm", "mentor")  # These flags may name a user's function.


def is_named(name: str) -> bool:
    return bool(re.fullmatch(r".+\.py:\w+", name, re.DOTALL))


def check_name(flag: str, name: str, known: Collection[str]) -> None:
    if name not in known and not is_named(name):
        choices = ", ".join(known)
        raise InputError(f"--{flag} must be one of {choices}, or file.py:function; not {name!r}.")


def absolute(name: str) -> str:
    """Makes a `file.py:function` absolute, so that it is found from any folder."""
    return f"{_file(name).resolve()}:{name.rpartition(':')[2]}" if is_named(name) else name


def short(name: str) -> str:
    return Path(name).name if is_named(name) else name


def fingerprint(names: Iterable[str]) -> str:
    """Returns a digest of each user's file among `names`, or an empty string if there is none."""
    sources = [_source(_file(name)) for name in names if is_named(name)]
    return " ".join(hashlib.sha256(source).hexdigest()[:16] for source in sources)


def function(name: str) -> Callable[..., Any]:
    with blamed([name]):
        path, wanted = _file(name), name.rpartition(":")[2]
        if not callable(found := getattr(_module(path, _source(path)), wanted, None)):
            raise InputError(f"{path} has no function {wanted}.")
        return found


def call(name: str, *arguments: Any) -> Any:
    with blamed([name]):
        return function(name)(*arguments)


@contextlib.contextmanager
def blamed(names: Iterable[str]) -> Iterator[None]:
    """Turns a failure into one message that points into the user's files, if any take part."""
    paths = [str(_file(name)) for name in names if is_named(name)]
    try:
        yield
    except Exception as error:
        if not paths or isinstance(error, LctError | MemoryError):
            raise
        lines = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        lines += [(str(error.filename), error.lineno)] if isinstance(error, SyntaxError) else []
        places = [f"{file}, line {line}" for file, line in lines if file in paths]
        place = places[-1] if places else " or ".join(paths)
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"{place}: {type(error).__name__}: {cause}") from error


def _file(name: str) -> Path:
    return Path(os.path.expanduser(name.rpartition(":")[0]))


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@functools.cache
def _module(path: Path, source: bytes) -> Any:
    quiet.import_tensorflow()  # The user's file would import it noisily.
    name = f"lct_user_{hashlib.sha256(source).hexdigest()[:12]}"
    module = sys.modules[name] = types.ModuleType(name)  # Dataclasses look their module up.
    module.__file__ = str(path)
    sys.path.append(str(path.parent))  # The file may import the modules beside it.
    exec(compile(source, path, "exec"), vars(module))
    return module

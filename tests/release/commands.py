"""Running `lct` in this process, which saves importing TensorFlow for every command."""

import contextlib
import functools
import importlib.metadata
import io
import json
import logging
from typing import NamedTuple
from unittest import mock


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Screen(io.StringIO):
    """Presses Ctrl-C when the progress line of a certain round is written."""

    def __init__(self, last_round=None):
        super().__init__()
        self._last_round = last_round

    def write(self, text):
        if self._last_round and text.startswith(f"Round {self._last_round}/"):
            raise KeyboardInterrupt
        return super().write(text)


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def lct(*arguments, stop_after=None):
    stdout, stderr, status = io.StringIO(), Screen(stop_after), 0
    with (
        mock.patch("sys.argv", ["lct", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        _loggers_restored(),
    ):
        try:
            status = _entry_point()() or 0
        except SystemExit as stop:
            status = stop.code or 0
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def lct_json(*arguments):
    outcome = lct(*arguments, "--json")
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


@functools.cache
def _entry_point():
    return importlib.metadata.entry_points(group="console_scripts")["lct"].load()


@contextlib.contextmanager
def _loggers_restored():
    """A command sets up logging for its whole process, which other tests share."""
    loggers = map(logging.getLogger, (None, "lct_tf", "absl"))
    before = [(each, each.handlers[:], each.level, each.propagate) for each in loggers]
    try:
        yield
    finally:
        for logger, handlers, level, propagate in before:
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)

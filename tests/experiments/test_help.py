"""The short and the full help."""

import importlib
import re

import pytest
from lct_experiments.command import parse_flags
from lct_experiments.lct import COMMANDS

from lct_tf.options import accept
from tests.release.commands import lct

LONG = "federate", "train", "compare", "serve", "join", "data", "evaluate"


def options_of(command):
    return importlib.import_module(f"lct_experiments.{command}").COMMAND.options


def flags_in(text):
    return re.findall(r"^  --(?:\[no\])?(\w+)", text, re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_helpfull_lists_every_flag(command):
    full = lct(command, "--helpfull").stdout
    assert flags_in(full) == [*(each.name for each in options_of(command)), "json"]
    assert command in LONG or lct(command, "--help").stdout == full


def test_a_flag_that_must_be_given_shows_no_default():
    assert "Default: digits" in " ".join(lct("federate", "--help").stdout.split())
    assert "Default: digits" not in " ".join(lct("join", "--help").stdout.split())


@pytest.mark.parametrize("command", LONG)
def test_help_is_one_screen_with_an_example_and_a_pointer(command):
    short = lct(command, "--help").stdout
    assert len(short.splitlines()) <= 35
    assert max(map(len, short.splitlines())) <= 100
    assert 5 < len(flags_in(short)) <= 12
    assert f"lct {command} --helpfull" in short
    assert lct("help", command).stdout == lct(command, "-h").stdout == short
    [example] = re.findall(f"^  lct {command} (.+)", short, re.MULTILINE)
    assert accept(parse_flags(options_of(command), example.split())[0], options_of(command))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("clip_norm", "grad_clip_norm|update_clip_norm"),
        ("clipping_norm", "update_clip_norm"),
        ("calibration", "int8_calibration"),
        ("grad_clip", "grad_clip_norm"),
    ],
)
def test_a_flag_that_is_nearly_right_gets_a_suggestion(typed, meant):
    outcome = lct("federate", f"--{typed}=1")
    assert outcome.status == 2
    assert re.search(f"Did you mean .*--({meant})", outcome.stderr)


@pytest.mark.parametrize("command", ["federate", "train", "data"])
def test_the_dataset_may_stand_alone(command):
    assert "--dataset=./nowhere: there is no such" in lct(command, "./nowhere").stderr
    assert "Unexpected 'more'" in lct(command, "./nowhere", "more").stderr

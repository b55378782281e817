"""The short and the full help, and the second names of options."""

import importlib
import re

import pytest
from lct_experiments.command import parse_flags
from lct_experiments.lct import COMMANDS
from lct_experiments.reproduce import read_preset

import lct_tf
from lct_tf.options import accept
from lct_tf.settings import FEDERATE_OPTIONS
from lct_tf.settings.variants import variant_of, variants_of
from tests.release.commands import lct

LONG = "federate", "train", "compare", "serve", "join", "data", "evaluate"
ALIASES = [
    ("grad_clip_norm", "grad_clip_norm", 1.5, 3.0),
    ("update_clip_norm", "update_clip_norm", 1.5, 3.0),
    ("int8_calibration", "calibration", "ema", "omse"),
]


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


@pytest.mark.parametrize(("alias", "name", "value", "other"), ALIASES)
def test_an_alias_is_a_flag_a_line_of_a_flag_file_and_a_keyword(
    tmp_path, alias, name, value, other
):
    (tmp_path / "flags").write_text(flag := f"--{alias}={value}")
    for arguments in [flag], [f"--flagfile={tmp_path / 'flags'}"], [flag, f"--{name}={value}"]:
        given, _ = parse_flags(FEDERATE_OPTIONS, arguments)
        assert accept(given, FEDERATE_OPTIONS) == {name: value}
    assert accept({alias: value, name: None}, FEDERATE_OPTIONS) == {name: value}
    assert accept({alias: None, name: other}, FEDERATE_OPTIONS) == {name: other}
    assert f"--{alias}" in lct("federate", "--helpfull").stdout


@pytest.mark.parametrize(("alias", "name", "value", "other"), ALIASES)
def test_two_names_with_different_values_are_one_error(alias, name, value, other):
    message = f"--{alias} is another name for --{name}, but their values differ."
    outcome = lct("federate", f"--{name}={other}", f"--{alias}={value}")
    assert outcome == (2, "", f"lct federate: {message}\n")
    with pytest.raises(lct_tf.InputError, match=message):
        lct_tf.federate(**{alias: value, name: other})


def test_an_error_uses_the_name_that_was_typed():
    assert "--grad_clip_norm must be at least 0" in lct("train", "--grad_clip_norm=-1").stderr
    assert "Did you mean --grad_clip_norm?" in lct("train", "--grad_clip=1").stderr
    assert "no flag --update_clip_norm" in lct("train", "--update_clip_norm=1").stderr


def test_settings_of_a_comparison_take_aliases():
    tuned = variant_of("a: grad_clip_norm=1|2 update_clip_norm=3 update_clip_norm=3.0")
    assert tuned.values == {"grad_clip_norm": [1, 2], "update_clip_norm": [3]}
    assert variants_of({"a": {"grad_clip_norm": None}})[0].values == {"grad_clip_norm": [None]}
    with pytest.raises(lct_tf.InputError, match="In the setting 'a': --grad_clip_norm is another"):
        variant_of("a: grad_clip_norm=1|2 grad_clip_norm=1")


def test_a_row_of_a_preset_overrides_a_flag_under_its_other_name(tmp_path):
    lines = "--grad_clip_norm=1", "--row=a:", "--row=b: grad_clip_norm=2", "--column=c:"
    (tmp_path / "own.flags").write_text("\n".join(lines))
    cells = read_preset(str(tmp_path / "own.flags")).cells()
    assert [cell.options for cell in cells] == [{"grad_clip_norm": 1}, {"grad_clip_norm": 2}]

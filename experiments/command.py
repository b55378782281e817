"""Turns options into flags and help, and handles every command's output and exit status."""

import dataclasses
import functools
import itertools
import json
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from absl import app, flags

from lct_tf import recipes
from lct_tf.data.names import printable
from lct_tf.errors import InputError, LctError, Question, Reading
from lct_tf.options import Option, Rule, suggestion

_DEFINE: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
_JSON = Option("json", bool, False, "Output", Rule("Print the result as one JSON value."))


def path_flag(name: str, heading: str, help: str) -> Option:
    return Option(name, str, None, heading, Rule(help))


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    options: Sequence[Option]
    call: Callable[..., Any]  # Takes the flags that were given, and any operands before them.
    describe: Callable[[Any], str]  # Formats the outcome as text.
    to_json: Callable[[Any], Any] = lambda outcome: outcome
    required: str = ""  # The name of a flag that must be given.
    operands: str = ""  # What follows the flags: NAME, or IMAGE... for one or more.
    operand_flag: str = ""  # A flag whose value may stand alone, without its name.
    notes: str = ""  # The help shows this after the usage line.
    common: str = ""  # The space-separated flags that --help shows; --helpfull shows all.
    resumes: bool = False

    def run(self, arguments: Sequence[str] | None = None) -> None:
        arguments = sys.argv[1:] if arguments is None else arguments
        flags.FLAGS.mark_as_parsed()  # Each command has flags of its own; absl's keep defaults.
        app.run(self._main, [self.name, *arguments], flags_parser=lambda argv: argv[1:])

    def _main(self, arguments: list[str]) -> None:
        _show_notices()
        try:
            if {"--help", "-h", "--helpfull", "--helpshort"} & set(arguments):
                print(self._help(is_full="--helpfull" in arguments or not self.common))
                return
            given, operands = self._parse(arguments)
            as_json = given.pop("json", False)
            outcome = self.call(*operands, **given)
            parts = _json_parts(self.to_json(outcome)) if as_json else [self.describe(outcome)]
            sys.stdout.writelines(parts)
            print(flush=True)
        except Question as question:
            lines = question.worded(functools.partial(self._answer, arguments)).split("\n")
            self._exit("\n".join(map(printable, lines)), 2)
        except LctError as error:
            self._exit(str(error), 2 if isinstance(error, InputError) else 1)
        except MemoryError:
            self._exit("Out of memory.", 1)
        except KeyboardInterrupt:
            self._exit("Interrupted." + " The same command resumes the run." * self.resumes, 130)
        except BrokenPipeError:  # As in `lct data | head`.
            os._exit(141)

    def _answer(self, arguments: list[str], reading: Reading) -> list[str]:
        """Returns the command line again, with the flags that choose this reading added."""
        names = {each.name for each in self.options}
        own = {name: each for name, each in reading.options.items() if name in names}
        given = [each.lstrip("-").partition("=")[0] * each.startswith("-") for each in arguments]
        # If the data names its own clients, --clients no longer applies.
        dropped = {*own, *["clients"] * (reading.has_clients and "partition" not in given)}
        kept, is_value = [], False
        for name, argument in zip(given, arguments, strict=True):
            kept += [argument] * (name not in dropped and not is_value)
            is_value = name in dropped and "=" not in argument and own.get(name) is not True
        return ["lct", self.name, *kept, *Reading(own, "").flags]

    def _parse(self, arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
        given, operands = parse_flags([*self.options, _JSON], arguments)
        if self.operand_flag and operands and self.operand_flag not in given:
            given[self.operand_flag] = operands.pop(0)
        if self.required and not given.get(self.required):
            raise InputError(f"--{self.required} is needed.")
        if self.operands and not operands:
            raise InputError(f"At least one {self.operands.rstrip('.')} is needed.")
        if not self.operands.endswith("...") and (extra := operands[bool(self.operands) :]):
            raise InputError(f"Unexpected {extra[0]!r}: flags are written as --name=value.")
        return given, operands

    def _help(self, is_full: bool) -> str:
        required = f" --{self.required}=PATH" if self.required else ""
        operands = f" {self.operands}" if self.operands else ""
        operands += " [FOLDER]" * bool(self.operand_flag)
        lines = [self.summary, "", f"Usage: lct {self.name}{required} [--flag=value ...]{operands}"]
        lines += ["", self.notes] if self.notes else []
        options = {each.name: each for each in (*self.options, _JSON)}
        if self.required:  # Another command may have a default for the same option.
            options[self.required] = dataclasses.replace(options[self.required], default=None)
        if not is_full:
            lines += ["", "Common flags", *(_help_entry(options[n]) for n in self.common.split())]
            return "\n".join([*lines, "", f"`lct {self.name} --helpfull` lists every flag."])
        for heading, group in itertools.groupby(options.values(), lambda each: each.heading):
            lines += ["", heading, *(_help_entry(each) for each in group)]
        return "\n".join([*lines, "", "--flagfile=FILE reads flags from a file, one a line."])

    def _exit(self, message: str, status: int) -> NoReturn:
        print(f"lct {self.name}: {message}", file=sys.stderr)
        sys.exit(status)


def _json_parts(value: Any) -> Iterator[str]:
    """Encodes a value. An iterator becomes a list without being held in memory."""
    if not isinstance(value, Iterator):
        yield json.dumps(value)
        return
    before = "["
    for each in value:
        yield before + json.dumps(each)
        before = ", "
    yield "[]" if before == "[" else "]"


def parse_flags(
    options: Sequence[Option], arguments: Sequence[str], repeated: Sequence[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """Returns the given flags and the operands. A `repeated` flag yields a list of strings."""
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for each in options:
        _DEFINE[each.kind](each.name, None, each.rule.help, flag_values=values)
    for name in repeated:
        flags.DEFINE_multi_string(name, None, name, flag_values=values)
    try:
        operands = values(["lct", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{name}" for name in values])
        raise InputError(f"There is no flag --{error.flagname}.{hint}") from None
    except (flags.Error, UnicodeError) as error:
        raise InputError(_plainly(error)) from None
    return {name: values[name].value for name in values if values[name].present}, operands


def described(each: Option) -> str:
    text = each.rule.help
    if each.rule.choices:
        text += f" One of: {', '.join(each.rule.choices)}."
    if each.name in recipes.DECIDED:
        return text + " The recipe has a default."
    has_default = each.default is not None and each.kind is not bool
    return f"{text} Default: {each.default}." if has_default else text


def flag_of(each: Option) -> str:
    may_be_on = each.kind is bool and (each.default or each.name in recipes.DECIDED)
    return f"--[no]{each.name}" if may_be_on else f"--{each.name}"


def _help_entry(each: Option) -> str:
    first = f"  {flag_of(each):<23} "
    return textwrap.fill(described(each), 100, initial_indent=first, subsequent_indent=" " * 26)


def _plainly(error: Exception) -> str:
    """Rewords absl's error, which quotes Python's own message for a value that is not a number."""
    flag, _, cause = str(error).removeprefix("flag ").partition(": ")
    if cause.startswith("invalid literal for int"):
        return f"{flag} is not a whole number."
    if cause.startswith("could not convert"):
        return f"{flag} is not a number."
    return str(error).removeprefix("ERROR:: ")


class _Notices(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "Warning: " * (record.levelno >= logging.WARNING) + record.getMessage()


def _show_notices() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Notices())
    logger = logging.getLogger("lct_tf")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.getLogger().setLevel(logging.WARNING)  # absl lets every library report its steps.
    logging.getLogger("absl").setLevel(logging.ERROR)  # TensorFlow and TFDS log through it.

"""Prints docs/reference.md from the commands' options and the table of what goes with what."""

import importlib
import itertools
import re
from collections.abc import Iterable

from lct_experiments.command import described, flag_of
from lct_experiments.lct import COMMANDS

from lct_tf.options import Option
from lct_tf.settings.compatibility import CONFLICTS, EFFECTS, REQUIREMENTS, condition, title

_PAGE = """# Reference

`make docs` writes this page from the code. `lct COMMAND --helpfull` prints one command's flags.
Each flag is also a keyword of the [Python API](api.md).

{}

# Flags

{}

# What goes with what

Everything goes with everything, on both engines and at real sites, except for the rows below.
Most follow from mathematics or a privacy promise. Those of LiteRT, FED-REV, the VAE's size, and
noise with a secure sum are limits of this implementation. An option is also refused if the data,
the model or the recipe's algorithm lacks what it acts on, or if an earlier run would void privacy.
A private run takes no threshold. Phones have only `--int8_calibration=minmax`, and with
`--noise_multiplier` they take no `--goal`.

## Refused together

{}

## Needed

{}

## Without effect

These options get a warning. A user's own algorithm may read any of them, and so gets none.

{}
"""


def page() -> str:
    conflicts, requirements = (
        [(_titles(ones), _titles(others), why[0].upper() + why[1:]) for ones, others, why in rows]
        for rows in (CONFLICTS, REQUIREMENTS)
    )
    effects = [
        (", ".join(f"--{name}" for name in names.split()), condition(switch, choices))
        for names, switch, choices in EFFECTS
    ]
    commands = [importlib.import_module(f"lct_experiments.{name}").COMMAND for name in COMMANDS]
    takers: dict[Option, list[str]] = {}
    for command in commands:
        for option in command.options:
            takers.setdefault(option, []).append(command.name)
    headings = list(dict.fromkeys(option.heading for option in takers))
    ordered = sorted(takers, key=lambda option: headings.index(option.heading))
    groups = (
        f"## {heading}\n\n"
        + _table(
            ("Flag", "Meaning", "Commands"),
            ((flag_of(each), described(each), ", ".join(takers[each])) for each in options),
        )
        for heading, options in itertools.groupby(ordered, lambda option: option.heading)
    )
    return _PAGE.format(
        _table(("Command", "Does"), ((f"`lct {each.name}`", each.summary) for each in commands)),
        "\n\n".join(groups),
        _table(("Any of these", "With any of these", "Why"), conflicts),
        _table(("Any of these", "Needs", "Why"), requirements),
        _table(("Option", "Has an effect only with"), effects),
    )


def _titles(features: str) -> str:
    return "; ".join(map(title, features.split()))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (headings, *rows))
    lines = [f"| {' | '.join(row)} |" for row in cells]
    lines.insert(1, "|---" * len(headings) + "|")
    return re.sub(r"--(\[no\])?\w[\w=]*", r"`\g<0>`", "\n".join(lines))


if __name__ == "__main__":
    print(page(), end="")

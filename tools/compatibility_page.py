"""Prints docs/compatibility.md from the table in `lct_tf.settings.compatibility`."""

import re
from collections.abc import Iterable

from lct_tf.settings.compatibility import CONFLICTS, EFFECTS, REQUIREMENTS, condition, title

_PAGE = """# What goes with what

Everything goes with everything, on both engines and at real sites, except for the rows below.
Most follow from mathematics or a privacy promise. Those of LiteRT, FED-REV, the VAE's size, and
noise with a secure sum are limits of this implementation. An option is also refused if the data or
the model lacks what it acts on, as `--prune_share` is without encoders, or if an earlier run
[would void privacy](methods.md#differential-privacy).

A few refusals lie outside the table. A threshold takes `--min_sensitivity` or `--min_specificity`
and not both, and a private run has none. `moon` cannot go with `--qat_rounds`. Phones have only
`--int8_calibration=minmax`, and with `--noise_multiplier` they take no `--goal`.

`make docs` writes this page from `lct_tf/settings/compatibility.py`, which also makes the refusals.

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
    return _PAGE.format(
        _table(("Any of these", "With any of these", "Why"), conflicts),
        _table(("Any of these", "Needs", "Why"), requirements),
        _table(("Option", "Has an effect only with"), effects),
    )


def _titles(features: str) -> str:
    return "; ".join(map(title, features.split()))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return re.sub(r"--\w[\w=]*", r"`\g<0>`", "\n".join(lines))


if __name__ == "__main__":
    print(page(), end="")

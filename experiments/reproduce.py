"""Run a table or figure of the papers, and show our figures beside theirs."""

import re
from pathlib import Path
from typing import Any

from lct_tf.errors import InputError
from lct_tf.options import accept, suggestion
from lct_tf.settings import REPRODUCE_OPTIONS, VARIED_OPTIONS
from lct_tf.settings.grid import Grid, Line, PresetSettings

from .command import Command, parse_flags
from .text import table

PRESETS = {
    path.stem: path
    for path in sorted(
        Path(__file__).with_name("presets").glob("*.flags"),
        key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(3), path.stem),
    )
}


def read_preset(name: str) -> Grid:
    path = PRESETS.get(name, Path(name).expanduser())
    if name not in PRESETS and not path.is_file():
        hint = suggestion(name, PRESETS) or " See lct reproduce --help."
        raise InputError(f"There is no preset or flagfile {name!r}.{hint}")
    options = [*PresetSettings.declared(), *VARIED_OPTIONS]
    try:
        given, operands = parse_flags(options, _lines(path), repeated=("row", "column"))
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    if operands:
        raise InputError(f"Unexpected {operands[0]!r} in {path}: write --name=value, one a line.")
    rows, columns = (list(map(Line.parse, given.pop(kind, []))) for kind in ("row", "column"))
    given = accept(given, options)
    common = {each.name: given[each.name] for each in VARIED_OPTIONS if each.name in given}
    return Grid(path.stem, PresetSettings.pick(given), common, rows, columns)


def _lines(path: Path) -> list[str]:
    """Reads a flag file as UTF-8. absl would use the locale's encoding, and fail on a BOM."""
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
    except (OSError, UnicodeError) as error:
        raise InputError("it cannot be read as UTF-8 text.") from error
    return [line for line in lines if line and not line.startswith(("#", "//"))]


def call(name: str, **flags: Any) -> dict[str, Any]:
    grid = read_preset(name)
    from lct_tf.api.reproducing import reproduce

    return reproduce(grid, **flags)


def describe(summary: dict[str, Any]) -> str:
    from lct_tf.report.reproduction import cells, footnotes, heading

    done = cells(summary, run_only=True)
    written = [f"The figure is {summary['figure']}."] if summary["figure"] else []
    if summary["cells"] and summary["folder"]:
        written.append(f"{summary['folder']} has the whole table as table.md, .csv and .tex.")
    parts = heading(summary), [table(done)] * (len(done) > 1), footnotes(summary) + written
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _titles() -> str:
    titles = {n: re.findall("--title=(.+)", p.read_text("utf-8"))[0] for n, p in PRESETS.items()}
    return "\n".join(f"  {name:<17}{title}" for name, title in titles.items())


COMMAND = Command(
    "reproduce",
    __doc__,
    REPRODUCE_OPTIONS,
    operands="NAME",
    notes=f"NAME is a flagfile of your own, or one of:\n\n{_titles()}",
    call=call,
    describe=describe,
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()

"""Outcomes as text for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lct_tf import Result


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first column aligned left, and the others right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in cells
    )


def describe_result(result: "Result") -> str:
    return (
        f"Test accuracy  {result.test_accuracy:.2%} (float), {result.int8_accuracy:.2%} (int8)\n"
        f"Model          {result.model_file} ({result.int8_bytes / 1000:.0f} kB)\n"
        f"Report         {result.report_file}"
    )


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    # A name from the user's data must not be able to steer the terminal.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))

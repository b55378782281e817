"""Writes tables as CSV, Markdown and LaTeX, escaped so that no name becomes a formula or markup."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.data.names import printable

_LATEX = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "|": "textbar",
    "<": "textless",
    ">": "textgreater",
}


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    # Quoted, so that a program that splits at semicolons cannot find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(headings)
    writer.writerows([_as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    files.write_bytes(path, text.getvalue().encode("utf-8-sig"))  # Excel needs the mark.


def as_markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#:@]", r"\\\g<0>", printable(text))


def _as_text(cell: str) -> str:
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)


def as_markdown(table: list[list[str]]) -> str:
    lines = ["| " + " | ".join(map(as_markdown_text, row)) + " |" for row in table]
    lines.insert(1, "|---|" + "--:|" * (len(table[0]) - 1))
    return "\n".join([*lines, ""])


def as_latex(table: list[list[str]]) -> str:
    def as_text(cell: str) -> str:
        escaped = re.sub(
            r"[\\~^|<>&%$#_{}]",
            lambda m: f"\\{_LATEX[m[0]]}{{}}" if m[0] in _LATEX else f"\\{m[0]}",
            cell,
        )
        # A bracket or a star would be read as part of the line break before it.
        return "{}" * escaped.startswith(("[", "*")) + escaped.replace("±", r"$\pm$")

    head, *body = (" & ".join(map(as_text, row)) + r" \\" for row in table)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])

"""Writes tables as CSV, Markdown and LaTeX, escaped so that no name becomes a formula or markup."""

import codecs
import contextlib
import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.data.names import printable

Cells = Collection[tuple[int, int]]  # Rows and columns.

_LATEX = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "|": "textbar",
    "<": "textless",
    ">": "textgreater",
}


def write_csv(
    path: Path, headings: Sequence[str], rows: Iterable[Iterable[Any]], mode: int = files.PRIVATE
) -> None:
    with writing_csv(path, headings, mode) as write:
        for row in rows:
            write(row)


@contextlib.contextmanager
def writing_csv(
    path: Path, headings: Sequence[str], mode: int = files.PRIVATE
) -> Iterator[Callable[[Iterable[Any]], Any]]:
    """Gives a function that writes one row, so that a large table is never held in memory."""
    files.private_folder(path.parent)
    with files.replacing(path, mode) as file:
        text = codecs.getwriter("utf-8-sig")(file)  # Excel needs the byte order mark.
        # Quoted, so that a program that splits at semicolons cannot find a formula inside a name.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(headings)
        yield lambda row: writer.writerow([_as_text(c) if isinstance(c, str) else c for c in row])


def as_markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#:@]", r"\\\g<0>", printable(text))


def _as_text(cell: str) -> str:
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@", "'")) + printable(cell)


def as_markdown(table: list[list[str]], bold: Cells = (), note: str = "") -> str:
    rows = _marked(table, as_markdown_text, bold, "**{}**")
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * (len(table[0]) - 1))
    return "\n".join([*lines, "", *([as_markdown_text(note), ""] if note else [])])


def _marked(
    table: list[list[str]], as_text: Callable[[str], str], bold: Cells, form: str
) -> list[list[str]]:
    return [
        [(form if (r, c) in bold else "{}").format(as_text(cell)) for c, cell in enumerate(row)]
        for r, row in enumerate(table)
    ]


def as_latex(table: list[list[str]], bold: Cells = (), note: str = "") -> str:
    """Gives a `tabular` for the booktabs package."""

    def as_text(cell: str) -> str:
        escaped = re.sub(
            r"[\\~^|<>&%$#_{}]",
            lambda m: f"\\{_LATEX[m[0]]}{{}}" if m[0] in _LATEX else f"\\{m[0]}",
            cell,
        )
        # A bracket or a star would be read as part of the line break before it.
        return "{}" * escaped.startswith(("[", "*")) + escaped.replace("±", r"$\pm$")

    rows = _marked(table, as_text, bold, r"\textbf{{{}}}")
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    width = len(table[0])
    foot = [rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {as_text(note)}}} \\"] if note else []
    begin = r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}"
    rules = r"\toprule", head, r"\midrule", *body, r"\bottomrule"
    return "\n".join([*begin, *rules, *foot, r"\end{tabular}", ""])

"""Cells of CSV and Markdown, in which a name can never become a formula or markup."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.data.names import printable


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

"""Formats a paper's table, with our results beside its own."""

from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.report.tables import as_latex, as_markdown, as_markdown_text, write_csv

_SHORT = "SHORT MODE: two rounds on a few images. Our figures are no reproduction."
_LEGEND = "The best run, and in brackets the mean. Our highest in each column is in bold."
_COLUMNS = "row", "column", "best", "mean", "paper"


def heading(summary: dict[str, Any]) -> list[str]:
    return [summary["title"], *[_SHORT] * summary["short"]]


def cells(summary: dict[str, Any], run_only: bool = False) -> list[list[str]]:
    """Formats the table, headings first. `run_only` omits rows and columns without a run."""
    every = {(each["row"], each["column"]): each for each in summary["cells"]}
    shown = [
        key for key, each in every.items() if each["scores"] or each["diverged"] or not run_only
    ]
    rows, columns = (list(dict.fromkeys(key[axis] for key in shown)) for axis in (0, 1))
    table = [["", *(text for column in columns for text in (column, "Paper"))]]
    for row in rows:
        pairs = ((_ours(every[row, c]), _number(every[row, c]["paper"])) for c in columns)
        table.append([row, *(text for pair in pairs for text in pair)])
    return table


def footnotes(summary: dict[str, Any]) -> list[str]:
    notes = [summary["note"]] if summary["note"] else []
    if any(each["scores"] for each in summary["cells"]):
        notes.append(
            "Ours is the best of a cell's runs, as in the paper, with their mean in brackets; "
            "a lone figure is one run. An empty cell has not been run."
        )
    return notes


def write_reproduction(folder: Path, summary: dict[str, Any]) -> None:
    files.write_json(folder / "results.json", summary, mode=files.SHARED)
    if not summary["cells"]:
        return
    table, above, below = cells(summary), heading(summary), footnotes(summary)
    page = [*map(as_markdown_text, above), as_markdown(table), *map(as_markdown_text, below)]
    markdown = "\n\n".join(map(str.strip, page)) + "\n"
    table[0][0] = "SHORT MODE" * summary["short"]
    latex = as_latex(table, _best(summary, table), _LEGEND)
    for name, text in ("table.md", markdown), ("table.tex", latex):
        files.write_bytes(folder / name, text.encode(), files.SHARED)
    rows = (
        [*(each[key] for key in _COLUMNS), len(each["scores"]), summary["short"]]
        for each in summary["cells"]
    )
    write_csv(folder / "table.csv", (*_COLUMNS, "runs", "short_mode"), rows, files.SHARED)


def _best(summary: dict[str, Any], table: list[list[str]]) -> set[tuple[int, int]]:
    """Finds our highest figure in each column that has several."""
    rows, found = [row[0] for row in table], set()
    for number, column in list(enumerate(table[0]))[1::2]:
        cells = [e for e in summary["cells"] if e["column"] == column and e["best"] is not None]
        if len(cells) > 1:
            found.add((rows.index(max(cells, key=lambda e: e["best"])["row"], 1), number))
    return found


def _ours(cell: dict[str, Any]) -> str:
    runs = len(cell["scores"])
    parts = [_number(cell["best"])]
    parts += [f"({_number(cell['mean'])} of {runs})"] * (runs > 1)
    parts += [f"{cell['diverged']} diverged"] * bool(cell["diverged"])
    return " ".join(parts).strip()


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"

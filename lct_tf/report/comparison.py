"""Writes a comparison as a table and learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.data.names import printable
from lct_tf.report import figures
from lct_tf.report.comparison_summary import AT_CLIENTS, Entry, mean_curve, mean_metrics
from lct_tf.report.tables import as_latex, as_markdown, write_csv
from lct_tf.trees import flatten

_SPREADS = {"interval": "a 95% interval of the mean", "sd": "the standard deviation"}


def note(summary: dict[str, Any]) -> str:
    if (seeds := len(summary["seeds"])) == 1:
        return "Each figure is of one seed."
    return f"± is {_SPREADS[summary['spread']]} over {seeds} seeds."


def cells(summary: dict[str, Any]) -> list[list[str]]:
    """Formats the summary as rows of text, headings first."""
    kind, every = summary["spread"], summary["rows"]
    metrics = dict.fromkeys(name for row in every for name in row["metrics"])
    at_clients = AT_CLIENTS if any(row["at_clients"] for row in every) else {}

    def spread(mean: float | None, margin: float | None, sign: str = "") -> str:
        if mean is None:
            return "-"
        return f"{100 * mean:{sign}.1f}" + ("" if margin is None else f" ± {100 * margin:.1f}")

    def number(value: float | None, unit: float = 1, digits: int = 0) -> str:
        return "-" if value is None else f"{value / unit:,.{digits}f}"

    def by_heading(row: dict[str, Any]) -> dict[str, str]:
        tuned = ", ".join(f"{key}={value}" for key, value in row["tuned"].items())
        failure = f"diverged in {row['diverged']} of {len(summary['seeds'])}"
        accuracy = failure if row["diverged"] else spread(row["accuracy"], row[kind])
        own = {key: row["at_clients"].get(key, {}) for key in at_clients}
        return {
            "Setting": printable(row["name"] + (f" ({tuned})" if tuned else "")),
            "Test accuracy (%)": accuracy,
            "Against the first": spread(row["gain"], row[f"gain_{kind}"], "+"),
            **{at_clients[key]: spread(e.get("mean"), e.get(kind)) for key, e in own.items()},
            "MB sent": number(row["uplink_bytes"], 1e6, 1),
            "Seconds": number(row["train_seconds"]),
            f"Rounds to {target}": number(row["rounds_to_target"]),
            f"MB to {target}": number(row["bytes_to_target"], 1e6, 1),
            **{
                f"Last {printable(n)}": f"{row['metrics'][n]:.4g}" if n in row["metrics"] else "-"
                for n in metrics
            },
        }

    target = f"{100 * summary['target']:g}%"
    rows = [by_heading(row) for row in summary["rows"]]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _best_cells(summary: dict[str, Any], table: list[list[str]]) -> set[tuple[int, int]]:
    """Finds the highest figure in each column of accuracies, and any that equal it as printed."""
    found = set()
    for column in (n for n, heading in enumerate(table[0]) if heading.endswith("(%)") and n):
        means = {
            number: float(table[number][column].split()[0])
            for number, row in enumerate(summary["rows"], 1)
            if not row["diverged"] and table[number][column] != "-"
        }
        found |= {(n, column) for n in means if len(means) > 1 and means[n] == max(means.values())}
    return found


def write_comparison(folder: Path, summary: dict[str, Any], entries: Sequence[Entry]) -> None:
    table = cells(summary)
    marks = _best_cells(summary, table), f"{note(summary)} The best accuracies are in bold."
    files.write_json(folder / "comparison.json", summary, mode=files.SHARED)
    texts = {"comparison.md": as_markdown(table, *marks), "comparison.tex": as_latex(table, *marks)}
    flat = [flatten(row | {"tuned": str(row["tuned"] or "")}) for row in summary["rows"]]
    columns = list({key: 0 for row in flat for key in row if key not in ("accuracies", "runs")})
    rows = (map(row.get, columns) for row in flat)
    write_csv(folder / "comparison.csv", columns, rows, files.SHARED)
    curves = {e.name: curve for e in entries if (curve := mean_curve(e)) is not None}
    texts["curves.svg"] = figures.comparison_curves(curves, summary["target"])
    metrics = {entry.name: mean_metrics(entry) for entry in entries}
    if any(metrics.values()):
        texts["metrics.svg"] = figures.own_metrics(metrics)
    for name, text in texts.items():
        files.write_bytes(folder / name, text.encode(errors="replace"), files.SHARED)

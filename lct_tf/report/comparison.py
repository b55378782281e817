"""Summarizes a comparison as a table and learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from lct_tf import files
from lct_tf.data.names import printable
from lct_tf.report import figures
from lct_tf.report.tables import as_latex, as_markdown, write_csv
from lct_tf.runs.folder import RunFolder

_DEFAULT_TARGET = 0.95  # Of the first setting's last validation accuracy.
_ACCURACY_KEYS = "accuracy", "interval", "gain", "gain_interval"
_COST_KEYS = "uplink_bytes", "train_seconds", "rounds_to_target", "bytes_to_target"


class Entry(NamedTuple):
    name: str
    tuned: dict[str, Any]
    runs: Sequence[RunFolder | None]  # One a seed; None where it diverged.


def mean_and_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """Returns the mean and, for several values, the half-width of its 95% t-interval."""
    if len(values) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))


def summarize(entries: Sequence[Entry], target: float | None) -> dict[str, Any]:
    finals = [curve[-1, 2] for entry in entries if (curve := _mean_curve(entry)) is not None]
    target = target or round(_DEFAULT_TARGET * float(finals[0] if finals else 1), 2)
    return {"target": target, "rows": [_row(entry, entries[0], target) for entry in entries]}


def _row(entry: Entry, first: Entry, target: float) -> dict[str, Any]:
    """Summarizes a setting, unless a seed diverged: a mean of the survivors would be biased."""
    accuracies, baseline = _accuracies(entry), _accuracies(first)
    row: dict[str, Any] = {
        "name": entry.name,
        "tuned": entry.tuned,
        "diverged": entry.runs.count(None),
    }
    row |= dict.fromkeys(_ACCURACY_KEYS + _COST_KEYS)
    if (curve := _mean_curve(entry)) is not None:
        row["accuracy"], row["interval"] = mean_and_interval(accuracies)
        if entry is not first and None not in first.runs:
            gains = np.subtract(accuracies, baseline).tolist()
            row["gain"], row["gain_interval"] = mean_and_interval(gains)
        costs = [run.costs(int(curve[-1, 0])) for run in entry.runs if run]
        row["uplink_bytes"] = round(np.mean([each["uplink_bytes"] for each in costs]))
        row["train_seconds"] = float(np.mean([each["seconds"] for each in costs]))
        for rounds, sent, _ in curve[curve[:, 2] >= target][:1]:
            row["rounds_to_target"], row["bytes_to_target"] = int(rounds), round(sent)
    return row | {"accuracies": accuracies, "runs": [run and str(run.path) for run in entry.runs]}


def _accuracies(entry: Entry) -> list[float]:
    return [run.kept_record()["test_accuracy"] for run in entry.runs if run]


def _mean_curve(entry: Entry) -> np.ndarray | None:
    """Averages round, cumulative bytes and validation accuracy over rounds that all seeds have."""
    curves = []
    for run in entry.runs:
        if run is None:
            return None
        sent, curve = run.costs(0)["uplink_bytes"], {}
        for record in run.metrics.read():
            sent += record["uplink_bytes"]
            if "validation_accuracy" in record:
                curve[record["round"]] = record["round"], sent, record["validation_accuracy"]
        curves.append(curve)
    common = sorted(set.intersection(*map(set, curves)))
    return np.mean([[curve[number] for number in common] for curve in curves], axis=0)


def cells(summary: dict[str, Any]) -> list[list[str]]:
    """Formats the summary as rows of text, headings first."""

    def spread(mean: float | None, interval: float | None, sign: str = "") -> str:
        if mean is None:
            return "-"
        margin = "" if interval is None else f" ± {100 * interval:.1f}"
        return f"{100 * mean:{sign}.1f}{margin}"

    def number(value: float | None, unit: float = 1, digits: int = 0) -> str:
        return "-" if value is None else f"{value / unit:,.{digits}f}"

    def by_heading(row: dict[str, Any]) -> dict[str, str]:
        tuned = ", ".join(f"{key}={value}" for key, value in row["tuned"].items())
        failure = f"diverged in {row['diverged']} of {len(summary['seeds'])}"
        accuracy = failure if row["diverged"] else spread(row["accuracy"], row["interval"])
        return {
            "Setting": printable(row["name"] + (f" ({tuned})" if tuned else "")),
            "Test accuracy (%)": accuracy,
            "Against the first": spread(row["gain"], row["gain_interval"], "+"),
            "MB sent": number(row["uplink_bytes"], 1e6, 1),
            "Seconds": number(row["train_seconds"]),
            f"Rounds to {target}": number(row["rounds_to_target"]),
            f"MB to {target}": number(row["bytes_to_target"], 1e6, 1),
        }

    target = f"{100 * summary['target']:g}%"
    rows = [by_heading(row) for row in summary["rows"]]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def write_comparison(folder: Path, summary: dict[str, Any], entries: Sequence[Entry]) -> None:
    table = cells(summary)
    files.write_json(folder / "comparison.json", summary)
    files.write_bytes(folder / "comparison.md", as_markdown(table).encode())
    files.write_bytes(folder / "comparison.tex", as_latex(table).encode())
    columns = [key for key in summary["rows"][0] if key not in ("accuracies", "runs")]
    rows = (
        [str(row[key] or "") if key == "tuned" else row[key] for key in columns]
        for row in summary["rows"]
    )
    write_csv(folder / "comparison.csv", columns, rows)
    curves = {e.name: curve for e in entries if (curve := _mean_curve(e)) is not None}
    picture = figures.comparison_curves(curves, summary["target"])
    files.write_bytes(folder / "curves.svg", picture.encode(errors="replace"))

"""Summarizes each setting of a comparison over its seeds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import own_metrics

_DEFAULT_TARGET = 0.95  # A share of the first setting's last validation accuracy.
_ACCURACY_KEYS = "accuracy", "interval", "gain", "gain_interval", "sd", "gain_sd"
AT_CLIENTS = {
    "global": "Global at a client (%)",
    "personal": "Personal (%)",
    "global_worst_tenth": "Worst tenth, global (%)",
    "personal_worst_tenth": "Worst tenth, personal (%)",
}
_COST_KEYS = "uplink_bytes", "train_seconds", "rounds_to_target", "bytes_to_target"


class Entry(NamedTuple):
    name: str
    tuned: dict[str, Any]
    runs: Sequence[RunFolder | None]  # One a seed; None where it diverged.
    scores_clients: bool = False


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    """Returns the mean, the half-width of its 95% t-interval, and the standard deviation."""
    if len(values) < 2:
        return {"mean": float(values[0]), "interval": None, "sd": None}
    interval = float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
    deviation = float(np.std(values, ddof=1))
    return {"mean": float(np.mean(values)), "interval": interval, "sd": deviation}


def summarize(entries: Sequence[Entry], target: float | None) -> dict[str, Any]:
    finals = [curve[-1, 2] for entry in entries if (curve := mean_curve(entry)) is not None]
    target = target or round(_DEFAULT_TARGET * float(finals[0] if finals else 1), 2)
    return {"target": target, "rows": [_row(entry, entries[0], target) for entry in entries]}


def _row(entry: Entry, first: Entry, target: float) -> dict[str, Any]:
    """Summarizes a setting, unless a seed diverged: a mean of the survivors would be biased."""
    accuracies, baseline = _accuracies(entry), _accuracies(first)
    diverged = entry.runs.count(None)
    row: dict[str, Any] = {"name": entry.name, "tuned": entry.tuned, "diverged": diverged}
    row |= dict.fromkeys(_ACCURACY_KEYS + _COST_KEYS) | {"at_clients": {}, "metrics": {}}
    if (curve := mean_curve(entry)) is not None:
        row["accuracy"], row["interval"], row["sd"] = _spread(accuracies).values()
        if entry is not first and None not in first.runs:
            gains = np.subtract(accuracies, baseline).tolist()
            row["gain"], row["gain_interval"], row["gain_sd"] = _spread(gains).values()
        own = [(run.personal_scores(True) or {}).get("test") for run in entry.runs if run]
        if entry.scores_clients and all(own):
            row["at_clients"] = {key: _spread([e[key] for e in own if e]) for key in AT_CLIENTS}
        row["metrics"] = {name: each[max(each)] for name, each in mean_metrics(entry).items()}
        costs = [run.costs(int(curve[-1, 0])) for run in entry.runs if run]
        row["uplink_bytes"] = round(np.mean([each["uplink_bytes"] for each in costs]))
        row["train_seconds"] = float(np.mean([each["seconds"] for each in costs]))
        for rounds, sent, _ in curve[curve[:, 2] >= target][:1]:
            row["rounds_to_target"], row["bytes_to_target"] = int(rounds), round(sent)
    return row | {"accuracies": accuracies, "runs": [run and str(run.path) for run in entry.runs]}


def _accuracies(entry: Entry) -> list[float]:
    return [run.kept_record()["test_accuracy"] for run in entry.runs if run]


def mean_metrics(entry: Entry) -> dict[str, dict[int, float]]:
    """Averages the algorithm's own metrics over the seeds, round by round."""
    first, *_ = every = [own_metrics(run.metrics.read()) if run else {} for run in entry.runs]
    return {
        name: {n: float(np.mean([e[name][n] for e in every if n in e[name]])) for n in rounds}
        for name, rounds in first.items()
        if all(every)
    }


def mean_curve(entry: Entry) -> np.ndarray | None:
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

"""Draws the report's figures as SVG, with text kept as text."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

Arguments = ParamSpec("Arguments")

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lct-tf",
    "text.parse_math": False,  # A class may be called "$5".
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
_PHONE_WIDTH = 4.4  # In inches. A figure up to this wide fits a phone without scrolling.
_LETTER_WIDTH = 0.08
_MOST_TICKS = 32
_MOST_NUMBERED = 20
_LONGEST_NAME = 24


def as_svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @functools.wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*args, **kwargs).savefig(text, format="svg", metadata=metadata)
        return "<svg" + text.getvalue().partition("<svg")[2]

    return render


def line_style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3]}


@as_svg
def accuracy_by_round(records: Sequence[dict[str, Any]], round_name: str) -> Figure:
    axes = _by_round(figure := Figure(figsize=(_PHONE_WIDTH, 2.6)), round_name, "Accuracy")
    for key, label, colour in (
        ("train_accuracy", "while training", "#9aa5b1"),
        ("validation_accuracy", "validation", "#d9822b"),
        ("test_accuracy", "test", "#1f5fa8"),
    ):
        if points := [(record["round"], record[key]) for record in records if key in record]:
            marker = "o" if len(points) <= 40 else ""
            axes.plot(*np.transpose(points), label=label, color=colour, marker=marker, markersize=3)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="best")
    return figure


@as_svg
def loss_by_round(losses: Mapping[int, float], round_name: str) -> Figure:
    axes = _by_round(figure := Figure(figsize=(_PHONE_WIDTH, 2.6)), round_name, "Loss")
    axes.plot(list(losses), list(losses.values()), color="#1f5fa8", marker=".")
    axes.set_ylim(bottom=0)
    return figure


@as_svg
def class_counts(
    counts: np.ndarray, client_names: Sequence[str], class_names: Sequence[str]
) -> Figure:
    figure = _heat_map(counts, counts, client_names, class_names, "Training images")
    figure.axes[0].set(xlabel="Class", ylabel="Client")
    return figure


@as_svg
def confusion_matrix(confusion: np.ndarray, class_names: Sequence[str]) -> Figure:
    shares = 100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    figure = _heat_map(shares, confusion, class_names, class_names, "Percent of the true class")
    figure.axes[0].set(xlabel="Predicted class", ylabel="True class")
    return figure


@as_svg
def samples(images: np.ndarray, class_names: Sequence[str]) -> Figure:
    """Draws `images`, of shape `[classes, samples, height, width, channels]`, a class a column."""
    classes, count, _, width, _ = images.shape
    inches = float(np.clip(0.4 * classes, _PHONE_WIDTH, 8))
    figure = Figure(figsize=(inches, min(8, 0.8 + inches * count / max(classes, 8))))
    axes = figure.subplots()
    sheet = np.hstack([np.vstack(column) for column in images])
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=255, interpolation="none")
    names = [_shortened(name) for name in class_names]
    axes.set_xticks((np.arange(classes) + 0.5) * width, names, rotation=30, ha="right")
    axes.set_yticks([])
    axes.spines[:].set_visible(False)
    return figure


@as_svg
def comparison_curves(curves: Mapping[str, np.ndarray], target: float) -> Figure:
    """Plots curves whose rows are round, cumulative bytes sent and validation accuracy."""
    figure = Figure(figsize=(10, max(4, 0.22 * len(curves))))
    by_round, by_bytes = figure.subplots(1, 2, sharey=True)
    lines = []
    for number, (rounds, sent, accuracy) in enumerate(curve.T for curve in curves.values()):
        style = line_style(number)
        lines += by_round.plot(rounds, accuracy, marker=".", markersize=3, **style)
        by_bytes.plot(sent / 1e6, accuracy, marker=".", markersize=3, **style)
    for axes in by_round, by_bytes:
        axes.axhline(target, color="grey", linewidth=0.8)
        axes.grid(axis="y", alpha=0.3)
    by_round.set(xlabel="Round", ylabel="Validation accuracy (mean over seeds)")
    by_round.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_round.yaxis.set_major_formatter(PercentFormatter(1))
    by_bytes.set(xlabel="MB sent by clients", xscale="log")
    by_bytes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    by_bytes.xaxis.set(major_formatter="{x:g}", minor_formatter="")  # The default is TeX.
    figure.legend(
        lines, [" " + _shortened(name) for name in curves], loc="outside right upper", frameon=False
    )
    return figure


@as_svg
def own_metrics(by_setting: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Figure:
    """Plots each metric of some algorithms by round. One setting needs no legend."""
    names = list(dict.fromkeys(name for metrics in by_setting.values() for name in metrics))
    figure = Figure(figsize=(8 if len(by_setting) > 1 else _PHONE_WIDTH, 2.4 * len(names)))
    for place, name in enumerate(names, 1):
        axes = _by_round(figure, "round", _shortened(name), (len(names), 1, place))
        for number, (setting, metrics) in enumerate(by_setting.items()):
            if points := metrics.get(name):
                style: dict[str, Any] = line_style(number) | {"label": " " + _shortened(setting)}
                axes.plot(list(points), list(points.values()), marker=".", **style)
        if len(by_setting) > 1:
            axes.legend(frameon=False)
    return figure


def _by_round(
    figure: Figure, round_name: str, title: str, place: tuple[int, int, int] = (1, 1, 1)
) -> Axes:
    axes = figure.add_subplot(*place, xlabel=round_name.capitalize(), ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.grid(axis="y", alpha=0.3)
    return axes


def _heat_map(
    shades: np.ndarray, counts: np.ndarray, rows: Sequence[str], columns: Sequence[str], unit: str
) -> Figure:
    """Draws a heat map that is sized to fit its labels and numbers."""
    is_numbered = max(counts.shape) <= _MOST_NUMBERED
    (down, row_names), (across, column_names) = _ticks(rows), _ticks(columns)
    left, below = (_LETTER_WIDTH * max(map(len, names)) for names in (row_names, column_names))
    cell = max(0.2, 0.04 + _LETTER_WIDTH * len(str(counts.max())) * is_numbered)
    margins = left + (0.45 if is_numbered else 1.3)
    width = max(_PHONE_WIDTH, margins + cell * len(across))
    is_slanted = below > (width - margins) / len(across)
    height = 0.7 + 0.7 * below * is_slanted + max(1.4, 0.24 * len(down))
    figure = Figure(figsize=(width, height))
    axes = figure.subplots()
    cells = axes.imshow(shades, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(across, column_names, **(slant if is_slanted else {}))
    axes.set_yticks(down, row_names)
    if not is_numbered:
        figure.colorbar(cells, label=unit, aspect=30)
        return figure
    for row, column in np.argwhere(counts):
        colour = "white" if shades[row, column] > 0.55 * shades.max() else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    return figure


def _ticks(names: Sequence[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), -(-len(names) // _MOST_TICKS))
    return places, [_shortened(names[n]) for n in places]


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"

"""Draws the kinds of figure that the OnDev-LCT paper has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from lct_tf.report.figures import as_svg, line_style

Value = TypeVar("Value")
Panels = Mapping[tuple[str, str], Value]  # By row and column.

_ACCURACY = "Test accuracy (%)"
_AREA_OF_A_MILLION = 400


class Bubble(NamedTuple):
    parameters: int
    macs: int
    ours: float | None
    paper: float | None


@as_svg
def bubbles(title: str, models: Mapping[str, Bubble]) -> Figure:
    figure = _figure(title, 10, 6)
    axes = figure.subplots()
    keys = {
        label: Line2D([], [], ls="", marker="o", color="grey", mfc=fill)
        for label, fill in (("Ours", "grey"), ("The paper's", "none"))
    }
    families = list(dict.fromkeys(name[:3] for name in models))
    for number, (name, each) in enumerate(models.items(), start=1):
        colour = line_style(families.index(name[:3]))["color"]
        area = _AREA_OF_A_MILLION * each.parameters / 1e6
        keys[f"{number}  {name}"] = Line2D([], [], ls="", marker="s", color=colour)
        for value, fill in (each.ours, colour), (each.paper, "none"):
            if value is not None:
                axes.scatter(each.macs / 1e6, value, area, fill, edgecolors=colour, alpha=0.5)
                axes.text(each.macs / 1e6, value, str(number), size=6, ha="center", va="center")
    axes.set(
        xlabel="Million MACs of our models; area by parameters", ylabel=_ACCURACY, xscale="log"
    )
    axes.margins(0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    figure.legend(keys.values(), keys, loc="outside right center", frameon=False, fontsize=8)
    return figure


@as_svg
def counts(title: str, panels: Panels[np.ndarray]) -> Figure:
    figure = _figure(title)
    for axes, matrix in _grid(figure, panels):
        figure.colorbar(axes.imshow(matrix.T, cmap="Blues", aspect="auto", interpolation="nearest"))
        axes.set(xlabel="Client", ylabel="Class")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(integer=True))
    return figure


@as_svg
def features(
    title: str, panels: Panels[tuple[np.ndarray, np.ndarray]], class_names: Sequence[str]
) -> Figure:
    figure = _figure(title)
    for axes, (places, labels) in _grid(figure, panels):
        colours = [line_style(label)["color"] for label in labels]
        axes.scatter(
            places[:, 0], places[:, 1], s=5, c=colours, linewidths=0, rasterized=len(labels) > 1000
        )
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    if len(class_names) <= 10:
        keys = [Line2D([], [], ls="", marker="o", color=f"C{n}") for n in range(len(class_names))]
        figure.legend(keys, class_names, loc="outside lower center", ncols=5, frameon=False)
    return figure


@as_svg
def rounds(title: str, curves: Panels[np.ndarray]) -> Figure:
    """Draws a panel for each column, with a learning curve for each row."""
    rows, columns = _headings(curves)
    figure, keys = _figure(title, 3 + 3.2 * len(columns), 3.6), {}
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for (row, column), curve in curves.items():
        axes = panels[columns.index(column)]
        [keys[row]] = axes.plot(*curve.T, **line_style(rows.index(row)))
        axes.set(title=column, xlabel="Round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set(ylabel=_ACCURACY)
    figure.legend(keys.values(), keys, loc="outside right center", frameon=False)
    return figure


@as_svg
def lines(title: str, scores: Panels[float | None]) -> Figure:
    """Draws a line for each row, across the columns."""
    rows, columns = _headings(scores)
    figure = _figure(title, 8, 3.8)
    axes = figure.subplots()
    for number, row in enumerate(rows):
        values = np.array([scores[row, column] for column in columns], float)
        if np.isfinite(values).any():
            axes.plot(values, marker="o", label=row, **line_style(number))
    axes.set_xticks(range(len(columns)), columns)
    axes.set(ylabel=_ACCURACY, xlim=(-0.4, len(columns) - 0.6))
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _figure(title: str, *inches: float) -> Figure:
    figure = Figure(figsize=(inches[0], inches[1]) if inches else None)
    figure.suptitle(title, size=10)
    return figure


def _headings(panels: Panels[Any]) -> list[list[str]]:
    return [list(dict.fromkeys(key[axis] for key in panels)) for axis in (0, 1)]


def _grid(figure: Figure, panels: Panels[Value]) -> Iterator[tuple[Axes, Value]]:
    rows, columns = _headings(panels)
    figure.set_size_inches(max(7, 3.4 * len(columns)), 1 + 2.7 * len(rows))
    for (row, column), value in panels.items():
        place = rows.index(row) * len(columns) + columns.index(column) + 1
        axes = figure.add_subplot(len(rows), len(columns), place)
        axes.set_title(f"{row}, {column}", size=9)
        yield axes, value

"""Draws a model's ROC, precision-recall and reliability plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lct_tf.report.figures import as_svg, confusion_matrix

_LINE, _POINT = "#1f5fa8", "#d9822b"
_CHANCE: dict[str, Any] = {"color": "#9aa5b1", "linestyle": ":"}

Scores = Mapping[str, Any]


def score_figures(scores: Scores, class_names: Sequence[str]) -> dict[str, Any]:
    curves = [_roc(scores), _precision_recall(scores)] if scores.get("curves") else []
    curves += [_reliability(scores["reliability"])] if "reliability" in scores else []
    confusion = confusion_matrix(np.array(scores["confusion"]), class_names)
    return {"curves": curves, "confusion": confusion}


@as_svg
def _roc(scores: Scores) -> Figure:
    figure, axes = _square(_titled("ROC", scores), "1 - specificity", "Sensitivity")
    curves = scores["curves"]
    axes.plot([0, 1], [0, 1], **_CHANCE)
    axes.plot([0, *curves["false_positive_rate"]], [0, *curves["recall"]], color=_LINE)
    if scores["specificity"] is not None:
        _mark(axes, 1 - scores["specificity"], scores["sensitivity"], "lower right")
    return figure


@as_svg
def _precision_recall(scores: Scores) -> Figure:
    figure, axes = _square(_titled("Precision and recall", scores), "Recall", "Precision")
    recall, precision = scores["curves"]["recall"], scores["curves"]["precision"]
    axes.axhline(precision[-1], **_CHANCE)
    axes.step([0, *recall], [precision[0], *precision], color=_LINE)
    if scores["ppv"] is not None:
        _mark(axes, scores["sensitivity"], scores["ppv"], "lower left")
    return figure


@as_svg
def _reliability(bins: Sequence[Scores]) -> Figure:
    figure, axes = _square("Reliability", "Confidence", "Accuracy")
    sizes, confidences, accuracies = (
        np.array([each[key] for each in bins]) for key in ("examples", "confidence", "accuracy")
    )
    axes.plot([0, 1], [0, 1], **_CHANCE)
    areas = 6 + 200 * sizes / sizes.sum()
    axes.scatter(confidences, accuracies, areas, _LINE, alpha=0.8, linewidths=0, clip_on=False)
    axes.text(1, 0.04, "Larger dots: more images", ha="right", color="#55616e")
    return figure


def _titled(title: str, scores: Scores) -> str:
    return title + ", classes pooled" * (scores["positive_class"] is None)


def _square(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3, 3))
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_title(title, size=10)
    for axis in axes.xaxis, axes.yaxis:
        axis.set(ticks=[0, 0.25, 0.5, 0.75, 1], major_formatter=PercentFormatter(1, 0))
    return figure, axes


def _mark(axes: Axes, across: float, up: float, corner: Any) -> None:
    axes.plot(across, up, "o", color=_POINT, label="Operating point")
    axes.legend(frameon=False, loc=corner)

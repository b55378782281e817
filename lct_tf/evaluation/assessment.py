"""Puts a model's scores together, with intervals and curves, for all images and for subsets.

Where the predictions are at hand, they are counted just as a site counts its own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lct_tf.evaluation import intervals, metrics
from lct_tf.evaluation.odds import LEAST_PROBABILITY, areas_of, count_odds, odds_bins
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.trees import Arrays

_CURVE_POINTS = 200


class Predictions(NamedTuple):
    logits: np.ndarray
    chosen: np.ndarray
    labels: np.ndarray
    patients: np.ndarray  # An image without one has a number of its own.

    @classmethod
    def of_file(
        cls, probabilities: np.ndarray, chosen: np.ndarray, labels: np.ndarray, patients: np.ndarray
    ) -> "Predictions":
        """Takes an exported file's answers, whose log-probabilities serve as logits."""
        logits = np.log(probabilities.astype(float).clip(LEAST_PROBABILITY))
        return cls(logits, chosen, labels, patients)

    def part(self, mask: np.ndarray) -> "Predictions":
        return Predictions(*(each[mask] for each in self))

    def counts(self) -> Arrays:
        outcomes = metrics.count_outcomes(self.logits, self.labels, self.chosen)
        return outcomes | {"odds": count_odds(self.logits, self.labels)}

    def terms(self, pooled: Arrays, positive: int | None) -> np.ndarray:
        bins = odds_bins(self.logits)[:, positive or 0]
        return intervals.terms(pooled, positive, self.labels, self.chosen, bins)

    def excess(self, pooled: Arrays, positive: int | None) -> np.ndarray:
        return intervals.within_patients(self.terms(pooled, positive), self.patients)

    @property
    def has_repeats(self) -> bool:
        return len(np.unique(self.patients)) < len(self.patients)


class Subset(NamedTuple):
    """Holds the counts and sums from which some images' scores are computed."""

    counts: Arrays
    excess: np.ndarray | float = 0
    areas: Sequence[float | None] | None = None  # Exact AUCs, where the logits are known.


class Scorer(NamedTuple):
    class_names: Sequence[str]
    training_counts: np.ndarray
    positive_class: str | None

    @property
    def positive(self) -> int | None:
        return positive_position(self.class_names, self.positive_class)

    def counted(self, predictions: Predictions) -> Subset:
        counts = predictions.counts()
        excess = predictions.excess(counts, self.positive) if predictions.has_repeats else 0
        return Subset(counts, excess, metrics.exact_areas(predictions.logits, predictions.labels))

    def scores(self, subset: Subset) -> dict[str, Any]:
        counts, excess, areas = subset
        found = metrics.score_counts(counts, areas or areas_of(counts["odds"]), *self)
        return found | {"intervals": intervals.intervals(found, counts, self.positive, excess)}

    def assessment(
        self,
        whole: Subset,
        patients: int | None,
        sites: Mapping[str, Subset],
        groups: Mapping[str, Subset],
    ) -> dict[str, Any]:
        """Returns all scores. `patients` is their number, if the intervals are by patient."""
        odds = whole.counts["odds"]
        return self.scores(whole) | {
            "patients": patients,
            "curves": _curves(odds.sum(axis=0) if self.positive is None else odds[self.positive]),
            "by_site": self._rows("site", sites),
            "by_group": self._rows("group", groups),
        }

    def of_predictions(
        self,
        predictions: Predictions,
        sites: Mapping[str, np.ndarray],
        groups: Mapping[str, np.ndarray],
    ) -> dict[str, Any]:
        """Returns all scores from predictions. `sites` and `groups` map names to masks."""
        by_site, by_group = (
            {name: self.counted(predictions.part(mask)) for name, mask in each.items()}
            for each in (sites, groups)
        )
        patients = len(np.unique(predictions.patients)) if predictions.has_repeats else None
        return self.assessment(self.counted(predictions), patients, by_site, by_group)

    def difference(self, first: Predictions, second: Predictions) -> dict[str, Any]:
        """Returns the paired difference of two models' scores, on the same images."""
        subsets = [self.counted(each) for each in (first, second)]
        ones, others = map(self.scores, subsets)
        influences, weights = first.terms(subsets[0].counts, self.positive).transpose(1, 0, 2)
        gaps = influences - second.terms(subsets[1].counts, self.positive)[:, 0]
        excess = intervals.within_patients(gaps, first.patients).clip(0)
        # One more disagreement, as Agresti and Min add, for models that agree on every image.
        imagined = np.square(weights).sum(axis=0) ** 2
        margins = intervals.Z * np.sqrt(np.square(gaps).sum(axis=0) + excess + imagined)
        return {
            name: {
                "first": ones[name],
                "second": others[name],
                "difference": (gap := ones[name] - others[name]),
                "interval": [gap - margin, gap + margin],
            }
            for name, margin in zip(intervals.SCORES, margins.tolist(), strict=True)
            if ones["intervals"][name] and others["intervals"][name]
        }

    def _rows(self, title: str, subsets: Mapping[str, Subset]) -> list[dict[str, Any]]:
        kept = "examples", *intervals.SCORES, "intervals"
        scored = {n: self.scores(s) for n, s in subsets.items() if s.counts["confusion"].any()}
        return [{title: name} | {key: each[key] for key in kept} for name, each in scored.items()]


def _curves(odds: np.ndarray) -> dict[str, list[float]] | None:
    """Returns the ROC and precision-recall curves from histograms of negatives and positives."""
    if not odds.sum(axis=1).all():
        return None
    false, true = odds[:, odds.any(axis=0)][:, ::-1].cumsum(axis=1)
    progress = false / false[-1] + true / true[-1]
    kept = np.unique(np.searchsorted(progress, np.linspace(0, 2, _CURVE_POINTS)))
    curves = {
        "false_positive_rate": false / false[-1],
        "recall": true / true[-1],
        "precision": true / (true + false),
    }
    return {name: values[kept].round(5).tolist() for name, values in curves.items()}

"""After the last round: scores, ranges and checks from the sites' counts."""

import functools
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.errors import RunError
from lct_tf.export import checks, ranges
from lct_tf.export.ranges import Ranges, named, numbered
from lct_tf.federated.calibration import agreed_ranges
from lct_tf.federated.exporting import Exporter
from lct_tf.runs.config import RunConfig
from lct_tf.sites.federation import Sites
from lct_tf.training import scores
from lct_tf.trees import Arrays


class Ending:
    def __init__(self, sites: Sites, config: RunConfig, weights: Arrays, calibration: str) -> None:
        self._sites, self._config, self._weights = sites, config, weights
        shares = sites.partition.class_shares
        self.exporter = Exporter(sites.runner, config, weights, shares, calibration, self._ranges)

    def scores(self) -> dict[str, Any]:
        counted = self._sites.counted_scores(self._weights, "test", with_odds=True)
        total, names = trees.total(counted.values()), self._sites.names
        if not total["confusion"].any():
            raise RunError("The sites that are there have no test images.")
        nothing = {"confusion": np.zeros((1, 1))}
        tables = [counted.get(site, nothing)["confusion"] for site in names]
        return scores.score_counts(
            total,
            scores.areas_of(total["odds"]),
            self._config.class_names,
            self._sites.partition.class_counts.sum(axis=0),
            self._config.settings.scoring.positive_class,
        ) | scores.client_scores(names, map(np.sum, tables), map(np.trace, tables))

    def tally_of(self, form: str, _: bytes) -> Arrays:
        """Each site builds the file for itself, since one from here would be code from outside."""
        nothing = np.zeros(0, int)
        like = checks.tally(nothing, nothing, nothing, len(self._config.class_names))
        letter = self._sites.letter("check", self.model, form=form)
        most = len(self._sites.partition.test)
        return trees.total(self._sites.ask_for_counts(letter, like, most).values())

    @functools.cached_property
    def model(self) -> Arrays:
        """All that a site needs to build the exported files."""
        return trees.flatten({"weights": self._weights, "ranges": named(self.exporter.ranges)})

    def _ranges(self, float_model: bytes) -> Ranges:
        sites, blank = self._sites, np.zeros((1, *self._config.image_shape), np.uint8)

        def count_within(bounds: Ranges) -> list[Ranges]:
            letter = sites.letter("count", {"weights": self._weights, "ranges": named(bounds)})
            like = named(ranges.count_values(float_model, blank, bounds))
            return list(map(numbered, sites.ask_for_counts(letter, like, 2**40).values()))

        like = ranges.measure_extremes(float_model, blank).to_arrays()
        answers = sites.roll.ask_all(sites.letter("measure", {"weights": self._weights}), like)
        reports = list(map(ranges.Extremes.from_arrays, answers.values()))
        return agreed_ranges(float_model, self.exporter.calibration, reports, count_within)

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


class ScoresOutdated(Exception):
    """A site whose images are in the float scores did not check an exported file."""


class Ending:
    """Every score is of the same sites' test images: those that answer every request."""

    def __init__(self, sites: Sites, config: RunConfig, weights: Arrays, calibration: str) -> None:
        self._sites, self._config, self._weights = sites, config, weights
        shares = sites.partition.class_shares
        self.exporter = Exporter(sites.runner, config, weights, shares, calibration, self._ranges)
        self._scored = sites.counted_scores(weights, "test", with_odds=True)
        self._tallies: dict[str, dict[str, Arrays]] = {}  # By format and site.

    def scores(self) -> dict[str, Any]:
        counted = self._scored
        if not any(each["confusion"].any() for each in counted.values()):
            raise RunError("The sites that are there have no test images.")
        total, names = trees.total(counted.values()), self._sites.names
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
        if form not in self._tallies:
            self._tallies[form] = self._check(form)
        tallies = self._tallies[form]
        if not self._scored.keys() <= tallies.keys():
            self._scored = {site: each for site, each in self._scored.items() if site in tallies}
            raise ScoresOutdated
        return trees.total(tallies[site] for site in self._scored)

    @functools.cached_property
    def model(self) -> Arrays:
        """All that a site needs to build the exported files."""
        return trees.flatten({"weights": self._weights, "ranges": named(self.exporter.ranges)})

    def _check(self, form: str) -> dict[str, Arrays]:
        """Each site builds the file for itself, since one from here would be code from outside."""
        nothing = np.zeros(0, int)
        like = checks.tally(nothing, nothing, nothing, len(self._config.class_names))
        letter = self._sites.letter("check", self.model, form=form)
        return self._sites.ask_for_counts(letter, like, len(self._sites.partition.test))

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

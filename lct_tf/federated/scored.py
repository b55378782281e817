"""Holds a model's predictions for local images, and makes scores and reviews from them."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf.data.dataset import Dataset
from lct_tf.data.splits import patients_of
from lct_tf.evaluation import subgroups
from lct_tf.evaluation.assessment import Predictions, Scorer
from lct_tf.evaluation.client_scores import client_scores
from lct_tf.export.interpreter import Answers, reasons_of
from lct_tf.settings.learning import MOST_SITES
from lct_tf.trees import Arrays


@dataclasses.dataclass(frozen=True)
class Scored:
    dataset: Dataset
    rows: np.ndarray
    exported: Answers
    has_local_ids: bool = False

    @classmethod
    def of(
        cls, answers: Iterable[Arrays], dataset: Dataset, rows: np.ndarray, has_local_ids: bool
    ) -> "Scored":
        """Joins simulated clients' answers to the task `score`."""
        parts = ([each[f"scored/{name}"] for name in Answers._fields] for each in answers)
        joined = Answers(*map(np.concatenate, zip(*parts, strict=True)))
        return cls(dataset, rows, joined, has_local_ids)

    @property
    def predictions(self) -> Predictions:
        patients = patients_of(self.dataset, self.has_local_ids)[self.rows]
        return Predictions.of_file(*self.exported[:2], self.dataset.labels[self.rows], patients)

    def scores(self, scorer: Scorer, listed_groups: Sequence[str]) -> dict[str, Any]:
        dataset, owners = self.dataset, self.dataset.clients[self.rows]
        names = dataset.client_names if len(dataset.client_names) <= MOST_SITES else []
        sites, groups = {name: owners == n for n, name in enumerate(names)}, {}
        if dataset.group_names:
            cells = dataset.cells("group")[self.rows]
            groups = subgroups.masks(cells, listed_groups or subgroups.found_in(cells))
        return scorer.of_predictions(self.predictions, sites, groups)

    def by_client(self) -> dict[str, Any]:
        """Gives the accuracy at each client that the data names."""
        names, owners = self.dataset.client_names, self.dataset.clients[self.rows] + 1
        hits = self.exported.chosen == self.dataset.labels[self.rows]
        totals, correct = (np.bincount(owners, each, len(names) + 1)[1:] for each in (None, hits))
        return client_scores(names, totals, correct)

    def review(self, folder: Path, positive: int | None, evidence: Any = None) -> None:
        from lct_tf.report.gallery import write_review

        probabilities, chosen, unsure = self.exported
        reasons = list(map(reasons_of, unsure))
        answers = probabilities, chosen, reasons
        write_review(folder, self.dataset, self.rows, *answers, evidence, positive)

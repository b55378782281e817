"""What sites and phones have in common: their scores are made from the counts that they send."""

import functools
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.data.subgroups import OTHER
from lct_tf.errors import RunError
from lct_tf.federated import validation
from lct_tf.federated.backend import Answers, Backend, Own
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import confidence, patient_sums
from lct_tf.federated.worker import Worker
from lct_tf.settings.learning import MOST_SITES
from lct_tf.training.assessment import Subset
from lct_tf.training.client_scores import client_scores
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
_UNGROUPED = "No image of %s is in any of --groups. A site must join with its own --group_column."


class RemoteBackend(Backend):
    """Its clients keep their logits, and send only counts."""

    is_remote = True

    def gather(
        self,
        task: Task,
        inputs: Inputs,
        clients: Iterable[int] | None = None,
        own: Own | None = None,
    ) -> Answers:
        answers = self._gather(task, inputs, clients, own)
        if task is confidence.TASK:
            answers = (by_client := dict(answers)).items()
            for client in validation.limit_losses(by_client):
                self._note_cap(client, "calls for a temperature far from the others'")
        return answers

    def scores(self, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
        if not any(each["confusion"].any() for each in answers.values()):
            raise RunError("The clients that are there have no test images.")
        total, names = trees.total(answers.values()), self.partition.client_names.tolist()
        by_site = self._patient_sums(answers, total, inputs)
        excess = trees.total(by_site.values())
        sites = {
            names[n]: Subset(each, by_site.get(n, {}).get("own", 0))
            for n, each in (answers.items() if len(answers) <= MOST_SITES else ())
        }
        listed = self.job.config.settings.scoring.group_names
        groups = {
            name: Subset(trees.branch(total, f"groups/{n}"), excess.get(f"groups/{n}", 0))
            for n, name in enumerate([*listed, OTHER] if listed else [])
        }
        for n, each in answers.items() if listed else ():
            if 0 < each["confusion"].sum() == each[f"groups/{len(listed)}/confusion"].sum():
                _log.warning(_UNGROUPED, names[n])
        whole, nothing = Subset(total, excess.get("all", 0)), np.zeros((1, 1))
        patients = int(total["patients"]) if by_site else None
        tables = [answers[n]["confusion"] if n in answers else nothing for n in range(len(names))]
        by_client = client_scores(names, map(np.sum, tables), map(np.trace, tables))
        capped = [{"client": names[n], "reason": reason} for n, reason in sorted(self._caps)]
        assessment = self.scorer.assessment(whole, patients, sites, groups)
        return assessment | by_client | {"capped_clients": capped}

    def _gather(
        self, task: Task, inputs: Inputs, clients: Iterable[int] | None, own: Own | None
    ) -> Answers:
        return super().gather(task, inputs, clients, own)

    @functools.cached_property
    def _caps(self) -> set[tuple[int, str]]:
        return set()

    def _note_cap(self, client: int, reason: str) -> None:
        """Says once that a client counts for less than it sent, and keeps that for the scores."""
        if (client, reason) not in self._caps:
            self._caps.add((client, reason))
            self.leave_out(client, f"{reason}, so its influence is capped")

    def _patient_sums(
        self, answers: Mapping[int, Arrays], total: Arrays, inputs: Inputs
    ) -> dict[int, Arrays]:
        """Asks the sites where a patient has several images. Without one, none can be used."""
        asked = [n for n, each in answers.items() if each["patients"] < each["confusion"].sum()]
        pooled = {
            path: each for path, each in total.items() if path.endswith(("confusion", "odds"))
        }
        request = {**inputs, "pooled": pooled}
        found = dict(self.ask(patient_sums.TASK, request, asked, 0)) if asked else {}
        if len(found) < len(asked):
            _log.warning("A site did not answer, so the intervals are by image and may be narrow.")
        return found if len(found) == len(asked) else {}

    def _install(self) -> None:
        """Gives the coordinator a worker for its own work, which has no images."""
        self.runner.install(Worker, np.zeros((0, *self.job.config.image_shape)), self.job, None)

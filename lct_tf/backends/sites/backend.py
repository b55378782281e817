"""Implements the backend whose clients are real sites, which may be late, gone or faulty."""

import dataclasses
import logging
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.backends.remote import RemoteBackend
from lct_tf.backends.sites import wire
from lct_tf.backends.sites.client_manager import ClientManager
from lct_tf.backends.sites.handout import Handout
from lct_tf.backends.sites.messages import Payload
from lct_tf.backends.sites.secure_sum import SecureSum
from lct_tf.configuration.agreement import agreement
from lct_tf.data.partitions import Partition
from lct_tf.federated import validation
from lct_tf.federated.backend import Answers, Own, addressed, taking_part
from lct_tf.federated.job import Job
from lct_tf.federated.runner import Runner
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import prepare, private_sums
from lct_tf.runs import frozen
from lct_tf.runs.folder import RunFolder
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Sites(RemoteBackend):
    runner: Runner  # For the coordinator's own work. It has no images.
    folder: RunFolder
    manager: ClientManager
    partition: Partition
    data_terms: Mapping[str, Any]
    waits_for_all: bool = False  # Wait for every site before the first job, despite a quorum.
    asked_for_sums: set[str] = dataclasses.field(default_factory=set)  # May have sent noisy sums.
    _sent: dict[str, set[str]] = dataclasses.field(default_factory=dict)  # Frozen weights, by site.

    def _reachable(
        self, task: Task, inputs: Inputs, clients: list[int] | None, own: Own | None
    ) -> tuple[dict[int, Inputs], int]:
        asked = addressed(self, task, inputs, clients, own)
        # Under a secure sum each adds only its share of the noise, so none may be missing.
        needs_all = task is private_sums.TASK and self.job.config.settings.aggregation.secure_sum
        return asked, len(asked) if needs_all else self.manager.quorum(len(asked))

    def _ask(self, task: Task, inputs: Inputs, asked: Mapping[int, Inputs], needed: int) -> Answers:
        manager, settings, names = self.manager, self.job.config.settings, self._names
        is_secure = task.is_summed and settings.aggregation.secure_sum
        sites = manager.wait_for(max(needed, 2 * is_secure), [names[n] for n in asked])
        each = {site: asked[names.index(site)] for site in sites}
        like = {p: np.asarray(a) for p, a in task.spec(self.job, self.plan, inputs).items()}
        manager.link.auth.largest_answer = 3 * trees.size_in_bytes(like) + 2**22  # Room for masks.
        seconds = manager.settings.patience if task.is_slow else manager.settings.deadline
        split = inputs.get("split")
        most = len(getattr(self.partition, split)) if split in ("test", "validation") else 2**40

        def check(site: str, answer: Arrays) -> str | None:
            images = sum(self._counts(site)) + settings.extra_data.top_up
            limit = images if task.counts_images else most
            return validation.count_fault(answer, images, settings.training.local_epochs, limit)

        had = {site: self._sent.pop(site, set()) for site in sites}  # Restored on an answer.
        payloads = {s: self._request(task, s, each[s], seconds, had[s]) for s in sites}
        self.asked_for_sums.update(sites if task is private_sums.TASK else ())
        if is_secure:  # Dividing by the number of images keeps the values in the sum's range.
            sizes = (
                len(each[s]["sample"]) if "sample" in each[s] else sum(self._counts(s))
                for s in sites
            )
            answers = SecureSum(manager, like, needed, check).run(payloads, float(sum(sizes)))
        else:
            answers = manager.ask(payloads, like, needed, check, seconds)
        self._sent |= {site: had[site] for site in answers}
        if absent := [names[n] for n in asked if names[n] not in answers]:
            _log.warning("The request to %s leaves out %s.", task.name, ", ".join(absent))
        return [(names.index(site), answer) for site, answer in answers.items()]

    def cohort(self, round_number: int, unable: Collection[int]) -> tuple[list[int], int]:
        drawn, _ = super().cohort(round_number, unable)
        aggregation, names = self.job.config.settings.aggregation, self._names
        asked = len(names if aggregation.is_private else drawn)
        needed = max(self.manager.quorum(asked), 2 * aggregation.secure_sum)
        able = [names[client] for client in taking_part(self)]
        there = map(names.index, self.manager.wait_for(needed, able))
        present = [client for client in there if client not in unable]
        cohort = [client for client in drawn if client in present]
        if aggregation.is_private:  # Filling the cohort up would void the accounting.
            return cohort, 0
        others = [client for client in present if client not in drawn]
        return cohort + others[: max(needed - len(cohort), 0)], needed

    def conclude(self, model: Arrays, answers: Mapping[int, Arrays]) -> None:
        self.handout(self.job).begin(model)

    def handout(self, job: Job) -> Handout:
        return Handout(self.folder, self.manager, agreement(job, self.data_terms))

    def _prepare_clients(self) -> None:
        """Lets the sites get ready without a deadline, and check that their data is the same."""
        manager = self.manager

        def are_all(present: list[str]) -> bool:
            return present == manager.admitted()

        if not manager.wait(are_all, wire.SILENCE_SECONDS) and self.waits_for_all:
            _log.info("Waiting for all sites: %s.", manager.summary())
            manager.wait(are_all, manager.settings.patience)
        self.waits_for_all = False
        self.gather(prepare.TASK, {"trains": bool(self.plan), "is_new": not self.folder.history()})

    def _request(
        self, task: Task, site: str, inputs: Inputs, seconds: float, had: set[str]
    ) -> Payload:
        """Builds a site's request, with the whole agreement so that either end may restart."""
        request = Payload.request(task, inputs)
        terms = {
            "agreement": agreement(self.job, self.data_terms),
            "client": self._names.index(site),
            "class_counts": self._counts(site),
            "deadline": seconds,
            "was_asked_for_sums": site in self.asked_for_sums,
        }
        return Payload(task.name, {**request.terms, **terms}, frozen.sent(request.arrays, had))

    def _counts(self, site: str) -> list[int]:
        return self.partition.class_counts[self._names.index(site)].tolist()

    @property
    def _names(self) -> list[str]:
        return self.partition.client_names.tolist()

"""Implements what the backends for sites and phones share: checking and scoring answers."""

import abc
import functools
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.errors import RunError
from lct_tf.evaluation.assessment import Subset
from lct_tf.evaluation.client_scores import client_scores
from lct_tf.evaluation.subgroups import OTHER
from lct_tf.federated import validation
from lct_tf.federated.attempts import Shortfall, require, retry
from lct_tf.federated.backend import Answers, Backend, Own, addressed, is_loaded, scorer_of
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import confidence, patient_sums
from lct_tf.federated.worker import Worker
from lct_tf.settings.learning import MOST_SITES
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
_UNGROUPED = "No image of %s is in any of --groups. A site must join with its own --group_column."


class RemoteBackend(Backend):
    """Talks to clients that may be absent or faulty, and that send counts but no logits."""

    def load(self, job: Job, plan: RoundPlan | None = None) -> None:
        if not is_loaded(self, job, plan):
            self.job, self.plan = job, plan
            self.runner.install(Worker, np.zeros((0, *job.config.image_shape)), job, None)
            self._prepare_clients()

    def gather(
        self,
        task: Task,
        inputs: Inputs,
        clients: Iterable[int] | None = None,
        own: Own | None = None,
        needed: int | None = None,
    ) -> Answers:
        wanted = None if clients is None else list(clients)

        def attempt() -> Answers:
            asked, quorum = self._reachable(task, inputs, wanted, own)
            return self._ask(task, inputs, asked, quorum)

        if needed is not None:
            return self._ask(task, inputs, addressed(self, task, inputs, wanted, own), needed)
        answers = retry(f"The request to {task.name}", attempt)
        if task is confidence.TASK:
            answers = (by_client := dict(answers)).items()
            for client in validation.limit_losses(by_client):
                self._note_cap(client, "calls for a temperature far from the others'")
        return answers

    def combine(self, state: Arrays, updates: Answers, needed: int) -> tuple[Arrays, set[int]]:
        config, plan, faulty = self.job.config, self.plan, set[int]()
        assert plan is not None

        def leave_out(client: int, fault: str = "sent an update of an absurd size") -> None:
            faulty.add(client)
            self._report(client, fault)

        sound, norms = {}, {}
        for client, update in updates:  # Keeping the decoded form too would double the memory.
            if trees.all_finite(received := plan.received(state, update)):
                norm = trees.norm(trees.branch(received, "message"))
                sound[client], norms[client] = update, (norm, float(received.get("weight", 1)))
            else:
                leave_out(client, "sent numbers that are not finite")
        if config.settings.aggregation.is_private:  # Clipping bounds these; noise is no fault.
            return super().combine(state, sound.items(), needed)[0], faulty
        # A phone's message grows with its weight, which may be capped far below its size.
        sizes = {
            n: norms[n][1] if config.on_phones else self.partition.client_sizes[n] for n in norms
        }
        if not config.settings.aggregation.secure_sum:
            for client in validation.outsized(norms, sizes, state):
                leave_out(client)
                del sound[client]
        require(len(sound), needed, config.client_kind)
        after, _ = super().combine(state, sound.items(), needed)
        if validation.is_destructive(state, after):
            for client in sound:
                leave_out(client)
            whose = ", ".join(self.partition.client_names[list(sound)])
            raise Shortfall(f"the updates of {whose} would wreck the model")
        return after, faulty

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
        assessment = scorer_of(self).assessment(whole, patients, sites, groups)
        return assessment | by_client | {"capped_clients": capped}

    @abc.abstractmethod
    def _reachable(
        self, task: Task, inputs: Inputs, clients: list[int] | None, own: Own | None
    ) -> tuple[dict[int, Inputs], int]:
        """Returns the clients to ask, each with its inputs, and how many make a quorum."""

    @abc.abstractmethod
    def _ask(self, task: Task, inputs: Inputs, asked: Mapping[int, Inputs], needed: int) -> Answers:
        """Asks once. Raises `Shortfall` if fewer than `needed` give a sound answer."""

    def _prepare_clients(self) -> None:
        """Lets the clients get ready for the job that has just been loaded."""

    def _report(self, client: int, fault: str) -> None:
        _log.warning("%s %s.", self.partition.client_names[client], fault)

    @functools.cached_property
    def _caps(self) -> set[tuple[int, str]]:
        return set()

    def _note_cap(self, client: int, reason: str) -> None:
        """Logs once that a client's influence is capped, and records that for the scores."""
        if (client, reason) not in self._caps:
            self._caps.add((client, reason))
            self._report(client, f"{reason}, so its influence is capped")

    def _patient_sums(
        self, answers: Mapping[int, Arrays], total: Arrays, inputs: Inputs
    ) -> dict[int, Arrays]:
        """Gathers the per-patient sums for the intervals, or nothing if any site fails."""
        asked = [n for n, each in answers.items() if each["patients"] < each["confusion"].sum()]
        pooled = {path: total[path] for path in total if path.endswith(("confusion", "odds"))}
        request = {**inputs, "pooled": pooled}
        found = dict(self.gather(patient_sums.TASK, request, asked, needed=0)) if asked else {}
        if len(found) < len(asked):
            _log.warning("A site did not answer, so the intervals are by image and may be narrow.")
        return found if len(found) == len(asked) else {}

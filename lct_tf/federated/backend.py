"""A backend is where the clients are. Stages reach them only by giving it tasks."""

import abc
import logging
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.data.partitions import Partition
from lct_tf.export.interpreter import UNSURE, output_names
from lct_tf.federated.attempts import Value, persist
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.privacy import NoisyTotal, noise_deviation
from lct_tf.federated.runner import Runner
from lct_tf.federated.sampling import calibration_sample, sample_cohort
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import private_sums
from lct_tf.runs.config import RunConfig
from lct_tf.runs.metrics import Record
from lct_tf.training import reliability
from lct_tf.training.assessment import Scorer
from lct_tf.training.confidence import described, parted
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

Answers = Iterable[tuple[int, Arrays]]  # By client, in the order asked.
Own = Callable[[int], Inputs]  # Gives the inputs that differ from client to client.


class Backend(abc.ABC):
    is_remote = False  # Its clients may be away, and their answers may be wrong.
    kind = "sites"  # What messages call them.
    runner: Runner
    partition: Partition
    job: Job
    plan: RoundPlan | None = None
    held_out_site: int | None = None  # It takes no part, and the split "all" is its images.

    def load(self, job: Job, plan: RoundPlan | None = None) -> None:
        """Sets the clients up for a job, unless they are. They need a plan only to train."""
        is_same = hasattr(self, "job") and job.config == self.job.config
        if not is_same or (plan and plan is not self.plan):
            self.job, self.plan = job, plan
            self._install()

    def gather(
        self,
        task: Task,
        inputs: Inputs,
        clients: Iterable[int] | None = None,
        own: Own | None = None,
    ) -> Answers:
        """Asks some clients, or all, and tries again until a quorum of them has answered."""
        asked = list(range(len(self.partition.client_names)) if clients is None else clients)
        asked = [n for n in asked if (n == self.held_out_site) == (inputs.get("split") == "all")]
        return persist(
            f"The request to {task.name}",
            lambda: self.ask(task, inputs, asked, self.quorum(len(asked)), own),
        )

    @abc.abstractmethod
    def ask(
        self, task: Task, inputs: Inputs, clients: list[int], needed: int, own: Own | None = None
    ) -> Answers:
        """Asks once. Raises `Shortfall` if fewer than `needed` give a sound answer."""

    @abc.abstractmethod
    def scores(self, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
        """Turns the answers to the task `score`, which was given `inputs`, into all scores."""

    def all_scores(self, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
        """Adds the rule, and what is counted of the exported file, if `inputs` has one."""
        scores, config = self.scores(answers, inputs), self.job.config
        rule = described(arrays := parted(inputs["weights"])[1], config.class_names)
        counts = trees.total(
            {name: a[name] for name in reliability.COUNTS} for a in answers.values()
        )
        can_doubt = bool(inputs.get("file")) and UNSURE in output_names("int8", arrays)
        about = {"rule": rule, "group_column": config.settings.data.group_column}
        for name, key in ("float_accuracy", "float_hits"), ("int8_accuracy", "hits"):
            about[name] = sum(int(a[key]) for a in answers.values()) / scores["examples"]
        about |= {} if inputs.get("file") else {"int8_accuracy": None}
        return scores | reliability.scores(counts, can_doubt) | about

    @abc.abstractmethod
    def _install(self) -> None: ...

    def call(self, method: Callable[..., Value], *arguments: Any) -> Value:
        """Calls a method of the server's own `Worker`."""
        [value] = self.runner.map(method, [arguments])
        return value

    def quorum(self, asked: int) -> int:
        return asked

    def cohort(self, round_number: int, unable: Collection[int]) -> tuple[list[int], int]:
        """Chooses who trains in a round, and says how many of them must answer."""
        sizes, clients = self.partition.client_sizes, self._taking_part
        drawn = sample_cohort(sizes[clients], self.job.config.settings, round_number)
        return clients[drawn].tolist(), 0

    def class_totals(self) -> np.ndarray:
        """Counts the training images of each class, at all clients that are still in the run."""
        return self.partition.class_counts[self._taking_part].sum(axis=0)

    @property
    def _taking_part(self) -> np.ndarray:
        return np.flatnonzero(np.arange(len(self.partition.client_names)) != self.held_out_site)

    @property
    def scorer(self) -> Scorer:
        config, counts = self.job.config, self.partition.class_counts.sum(axis=0)
        return Scorer(config.class_names, counts, config.settings.scoring.positive_class)

    def review(  # noqa: B027 - remote clients' images are not here
        self, answers: Mapping[int, Arrays], inputs: Inputs, folder: Path
    ) -> None:
        """Writes each image's prediction, and the gallery of mistakes."""

    def calibration_sample(self, seed: int) -> dict[int, np.ndarray]:
        return calibration_sample(self.partition.client_sizes, seed)

    def noisy_total(self, inputs: Inputs) -> NoisyTotal:
        """Sums the answers to `private_sums`, to which each client has added noise."""
        settings, everyone = self.job.config.settings, list(range(len(self.partition.client_names)))
        # Under a secure sum each adds only its share of the noise, so none may be missing.
        needed = len(everyone) if settings.aggregation.secure_sum else self.quorum(len(everyone))
        task = private_sums.TASK
        sums, counted = summed(
            persist(f"The request to {task.name}", lambda: self.ask(task, inputs, everyone, needed))
        )
        return NoisyTotal(sums, counted, noise_deviation(settings) * math.sqrt(len(counted)))

    def leave_out(self, client: int, fault: str) -> None:
        _log.warning("%s %s.", self.partition.client_names[client], fault)

    def end_round(self, record: Record) -> None:  # noqa: B027 - only phones are told
        """Hears of each round once it is saved."""

    def fingerprint(self, config: RunConfig) -> str:
        """Identifies the images as a job of this configuration takes them."""
        return config.data_fingerprint

    def hand_out(self, model: Arrays) -> None:  # noqa: B027 - simulated clients need no copy
        """Gives the clients the final weights and ranges."""


def summed(answers: Answers) -> tuple[Arrays, list[int]]:
    """Adds the messages up one at a time, and lists their clients."""
    total, counted = trees.total([]), []
    for client, answer in answers:
        total = trees.total([total, trees.branch(answer, "message")])
        counted.append(client)
    return total, counted

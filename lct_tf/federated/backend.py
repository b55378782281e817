"""A backend is where the clients are. Stages reach them only by giving it tasks."""

import abc
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.data.partitions import Partition
from lct_tf.evaluation import reliability
from lct_tf.evaluation.assessment import Scorer
from lct_tf.evaluation.confidence import describe_rule, split_rule
from lct_tf.export.interpreter import UNSURE, output_names
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.runner import Runner
from lct_tf.federated.sampling import calibration_sample, sample_cohort
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays

Answers = Iterable[tuple[int, Arrays]]  # Each client's number and answer, in the order asked.
Own = Callable[[int], Inputs]  # Gives the inputs that differ from client to client.


class Backend(abc.ABC):
    runner: Runner  # Its workers also do the server's own work.
    partition: Partition
    job: Job
    plan: RoundPlan | None = None
    held_out_site: int | None = None  # A site that does not train. The split "all" is its images.
    client_weights: np.ndarray | float = 1.0  # How much each client's images count.

    @abc.abstractmethod
    def load(self, job: Job, plan: RoundPlan | None = None) -> None:
        """Sets the clients up for a job, if they are not yet. Only training needs a plan."""

    @abc.abstractmethod
    def gather(
        self,
        task: Task,
        inputs: Inputs,
        clients: Iterable[int] | None = None,
        own: Own | None = None,
        needed: int | None = None,
    ) -> Answers:
        """Asks some clients, or all, and tries again until a quorum of them has answered.

        With `needed`, it asks once, and raises `Shortfall` if fewer give a sound answer.
        """

    def cohort(self, round_number: int, unable: Collection[int]) -> tuple[list[int], int]:
        """Chooses who trains in a round, and says how many of them must answer."""
        sizes, clients = self.partition.client_sizes, np.array(taking_part(self))
        drawn = sample_cohort(sizes[clients], self.job.config.settings, round_number)
        return clients[drawn].tolist(), 0

    def combine(self, state: Arrays, updates: Answers, needed: int) -> tuple[Arrays, set[int]]:
        """Returns the server's next state, and the clients whose updates were left out."""
        assert self.plan is not None
        received = (self.plan.received(state, update) for _, update in updates)
        return self.plan.close_round(state, received), set()

    @abc.abstractmethod
    def scores(self, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
        """Turns the answers to the task `score`, which was given `inputs`, into scores."""

    @abc.abstractmethod
    def conclude(self, model: Arrays, answers: Mapping[int, Arrays]) -> None:
        """Ends a run: hands the model to real clients, or reviews simulated ones' mistakes."""


def is_loaded(backend: Backend, job: Job, plan: RoundPlan | None) -> bool:
    has_job = hasattr(backend, "job") and job.config == backend.job.config
    return has_job and (not plan or plan is backend.plan)


def taking_part(backend: Backend) -> list[int]:
    return [n for n in range(len(backend.partition.client_names)) if n != backend.held_out_site]


def class_totals(backend: Backend) -> np.ndarray:
    """Counts the training images of each class, weighted by `client_weights`."""
    counts = (backend.partition.class_counts.T * backend.client_weights).T
    return counts[taking_part(backend)].sum(axis=0)


def scorer_of(backend: Backend) -> Scorer:
    config = backend.job.config
    return Scorer(config.class_names, class_totals(backend), config.settings.scoring.positive_class)


def addressed(
    backend: Backend, task: Task, inputs: Inputs, clients: Iterable[int] | None, own: Own | None
) -> dict[int, Inputs]:
    """Returns each client that a request goes to, with its inputs."""
    everyone = range(len(backend.partition.client_names))
    asked: Sequence[int] = everyone if clients is None else list(clients)
    if task.reads == "sample":
        seed = backend.job.config.settings.method.seed
        sample = calibration_sample(backend.partition.client_sizes[asked], seed)
        positions = {asked[n]: {"sample": each} for n, each in sample.items()}
        asked, own = list(positions), positions.__getitem__
    is_for_held_out = inputs.get("split") == "all"
    asked = [n for n in asked if (n == backend.held_out_site) == is_for_held_out]
    return {n: {**inputs, **own(n)} if own else inputs for n in asked}


def all_scores(backend: Backend, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
    """Returns the backend's scores, with the rule and the float and int8 accuracies added."""
    scores, config = backend.scores(answers, inputs), backend.job.config
    rule = describe_rule(arrays := split_rule(inputs["weights"])[1], config.class_names)
    counts = trees.total({name: a[name] for name in reliability.COUNTS} for a in answers.values())
    has_unsure = bool(inputs.get("file")) and UNSURE in output_names("int8", arrays)
    about = {"rule": rule, "group_column": config.settings.data.group_column}
    for name, key in ("float_accuracy", "float_hits"), ("int8_accuracy", "hits"):
        about[name] = sum(int(a[key]) for a in answers.values()) / scores["examples"]
    about |= {} if inputs.get("file") else {"int8_accuracy": None}
    return scores | reliability.scores(counts, has_unsure) | about

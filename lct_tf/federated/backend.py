"""A backend is where the clients are. Stages reach them only by giving it tasks."""

import abc
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from lct_tf.data.partitions import Partition
from lct_tf.errors import RunError
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.runner import Runner
from lct_tf.federated.task import Inputs, Task
from lct_tf.runs.config import RunConfig
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
_ATTEMPTS = 3

Value = TypeVar("Value")
Answers = Iterable[tuple[int, Arrays]]  # By client, in the order asked.
Own = Callable[[int], Inputs]  # Gives the inputs that differ from client to client.


class Shortfall(Exception):
    """An attempt came to nothing, and another may do better."""


class Backend(abc.ABC):
    is_remote = False  # Its clients may be away, and their answers may be wrong.
    runner: Runner
    partition: Partition
    job: Job
    plan: RoundPlan | None = None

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
    def scores(self, answers: Mapping[int, Arrays], split: str) -> dict[str, Any]:
        """Turns the answers to the task `score` into all scores."""

    @abc.abstractmethod
    def _install(self) -> None: ...

    def call(self, method: Callable[..., Value], *arguments: Any) -> Value:
        """Calls a method of the server's own `Worker`."""
        [value] = self.runner.map(method, [arguments])
        return value

    def quorum(self, asked: int) -> int:
        return asked

    def available(self, needed: int) -> Collection[int]:
        """Waits until that many clients are there, and lists all that are."""
        return range(len(self.partition.client_names))

    def fingerprint(self, config: RunConfig) -> str:
        """Identifies the images as a job of this configuration takes them."""
        return config.data_fingerprint

    def hand_out(self, model: Arrays) -> None:  # noqa: B027 - simulated clients need no copy
        """Gives the clients the final weights and ranges."""


def require(answers: int, needed: int) -> None:
    if answers < needed:
        raise Shortfall(f"{answers} of the {needed} sites that it needs gave a sound answer")


def persist(title: str, attempt: Callable[[], Value]) -> Value:
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except Shortfall as error:
            _log.warning("%s came to nothing: %s.", title, why := error)
    raise RunError(f"{title} failed {_ATTEMPTS} times: {why}. Every finished round is kept.")

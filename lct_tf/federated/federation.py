"""One round at a time, wherever the clients are."""

import abc
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

from lct_tf import seeds, trees
from lct_tf.data.partitions import Partition
from lct_tf.errors import DivergenceError
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.privacy import known_class_shares
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.settings import Settings
from lct_tf.training.scores import accuracies_of
from lct_tf.trees import Arrays

Record = dict[str, Any]
OnClient = Callable[[float], None]  # Hears of each share of a round that is done.


@dataclasses.dataclass(frozen=True)
class Federation(abc.ABC):
    plan: RoundPlan
    runner: Runner
    settings: Settings
    partition: Partition

    def start(self, weights: Arrays | None = None) -> Checkpoint:
        if not weights:
            [weights] = self.runner.map(Worker.initial_weights, [(self.settings.method.seed,)])
        return Checkpoint(0, self.plan.initial_state(weights), {})

    def run_round(
        self, before: Checkpoint, on_client: OnClient = lambda share: None
    ) -> tuple[Checkpoint, Record]:
        started, number = time.perf_counter(), before.round + 1
        after, record = self._next(before, on_client)
        if not trees.all_finite(after.state):
            raise self._divergence("The server's weights", number)
        if self.settings.is_central:
            record["uplink_bytes"] = 0
        return after, {"round": number, **record, "seconds": time.perf_counter() - started}

    def accuracies(self, checkpoint: Checkpoint, split: str) -> Record:
        if not len(getattr(self.partition, split)):
            return {}
        found = accuracies_of(self._count_outcomes(checkpoint, split))
        return {f"{split}_{name}": value for name, value in found.items()}

    @abc.abstractmethod
    def _next(self, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]: ...

    @abc.abstractmethod
    def _count_outcomes(self, checkpoint: Checkpoint, split: str) -> Arrays: ...

    def _terms(self, round_number: int, client: int) -> dict[str, Any]:
        """A client's data in a round, apart from its examples."""
        settings, method = self.settings, self.settings.method
        return {
            "learning_rate": settings.schedule.rate(round_number, method.rounds),
            "class_shares": known_class_shares(self.partition, settings),
            "rounds_left": method.training_rounds - round_number,
            "seed": seeds.stateless_seed(method.seed, "client", round_number - 1, client),
        }

    def _divergence(self, subject: str, number: int) -> DivergenceError:
        unit = self.settings.round_name
        kept = f"The checkpoint of {unit} {number - 1} is intact. " if number > 1 else ""
        return DivergenceError(
            f"{subject} stopped being finite in {unit} {number}. "
            f"{kept}Try a lower --learning_rate, with a new --out."
        )


def training_record(clients: int, metrics: Sequence[Arrays], uplink_bytes: int) -> Record:
    examples, loss, correct = (
        sum(float(each[name]) for each in metrics) for name in ("examples", "loss", "correct")
    )
    means = (
        {"train_loss": loss / examples, "train_accuracy": correct / examples} if examples else {}
    )
    return {"clients": clients, "examples": int(examples), **means, "uplink_bytes": uplink_bytes}

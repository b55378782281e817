"""One round at a time: a plan, its clients, and the workers that stand in for them."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lct_tf import seeds, trees
from lct_tf.data.partitions import Partition
from lct_tf.errors import DivergenceError
from lct_tf.federated import evaluation, last_layer
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.plan import RoundPlan, Upload, global_weights, with_global_weights
from lct_tf.federated.privacy import known_class_shares
from lct_tf.federated.runner import Runner
from lct_tf.federated.sampling import faulty_clients, sample_cohort
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.settings import Settings
from lct_tf.training.scores import balanced_accuracy, top5_accuracy
from lct_tf.trees import Arrays

Record = dict[str, Any]
OnClient = Callable[[float], None]  # Hears of each share of a round that is done.

_ACCURACY = "last_accuracy"  # In a client's state, beside the algorithm's own.


@dataclasses.dataclass(frozen=True)
class Federation:
    plan: RoundPlan
    runner: Runner
    holdings: Holdings
    labels: np.ndarray  # Of the whole dataset.
    shared_bytes: int = 0  # Of the images that clients give each other before the first round.
    private_weights: Arrays = dataclasses.field(default_factory=dict)  # At every client's start.
    trainable: bytes | None = None  # The TFLite file that clients train through, if they do.

    @property
    def settings(self) -> Settings:
        return self.holdings.settings

    @property
    def partition(self) -> Partition:
        return self.holdings.partition

    def start(self) -> Checkpoint:
        [weights] = self.runner.map(Worker.initial_weights, [(self.settings.method.seed,)])
        return Checkpoint(0, self.plan.initial_state(weights), {})

    def run_round(
        self, before: Checkpoint, on_client: OnClient = lambda share: None
    ) -> tuple[Checkpoint, Record]:
        started, number = time.perf_counter(), before.round + 1
        if number > self.settings.method.training_rounds:
            weights = global_weights(before.state)
            head, record = last_layer.solve(self.runner, self.holdings, weights, on_client)
            state = with_global_weights(before.state, head)
            after = Checkpoint(number, state, before.client_states)
        else:
            after, record = self._train(before, on_client)
        if not trees.all_finite(after.state):
            raise self._divergence("The server's weights", number)
        if self.settings.is_central:
            record["uplink_bytes"] = 0
        return after, {"round": number, **record, "seconds": time.perf_counter() - started}

    def accuracies(self, checkpoint: Checkpoint, split: str) -> Record:
        rows = getattr(self.partition, split)
        if not len(rows):
            return {}
        weights = global_weights(checkpoint.state)
        logits = evaluation.float_logits(self.runner, weights, rows)
        if not np.isfinite(logits).all():
            raise self._divergence("The global model's outputs", checkpoint.round)
        answers, labels = logits.argmax(axis=1), self.labels[rows]
        return {
            f"{split}_accuracy": float(np.mean(answers == labels)),
            f"{split}_balanced_accuracy": balanced_accuracy(answers, labels),
            f"{split}_top5_accuracy": top5_accuracy(logits, labels),
        }

    def _train(self, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
        number, sizes = before.round + 1, self.partition.client_sizes
        cohort = sample_cohort(sizes, self.settings, number)
        after = Checkpoint(number, before.state, dict(before.client_states))
        uplink_bytes = self.shared_bytes if number == 1 else 0

        def updates(clients: list[int]) -> Iterator[Arrays]:
            nonlocal uplink_bytes
            for client, upload in zip(clients, self._uploads(after, clients), strict=True):
                if not upload.is_finite:
                    name = self.partition.client_names[client]
                    raise self._divergence(f"The loss or the weights of {name}", number)
                if kept := self._kept_by_client(upload):
                    after.client_states[client] = kept
                uplink_bytes += upload.sent_bytes
                on_client(sizes[client] / sizes[cohort].sum())
                yield upload.update

        sums = dict.fromkeys(["examples", "loss", "correct"], 0.0)
        in_turn = [[client] for client in sorted(cohort)]
        for clients in in_turn if self.plan.traits.is_sequential else [cohort]:
            state, metrics = self.plan.close_round(after.state, updates(clients))
            after = dataclasses.replace(after, state=state)
            sums = {name: total + float(metrics[name]) for name, total in sums.items()}
        record = {"clients": len(cohort), "examples": int(sums["examples"])}
        means = (
            {"train_loss": sums["loss"], "train_accuracy": sums["correct"]}
            if sums["examples"]
            else {}
        )
        means = {name: total / sums["examples"] for name, total in means.items()}
        return after, record | means | {"uplink_bytes": uplink_bytes}

    def _uploads(self, now: Checkpoint, clients: list[int]) -> Iterator[Upload]:
        """Of the round `now.round`, which is under way."""
        settings, method, weights = self.settings, self.settings.method, global_weights(now.state)
        terms = {
            "learning_rate": settings.schedule.rate(now.round, method.rounds),
            "class_shares": known_class_shares(self.partition, settings),
            "rounds_left": method.training_rounds - now.round,
        }
        download = self.plan.open_round(now.state)
        new_state = self.plan.init_client(weights=weights, private=self.private_weights)
        faulty = faulty_clients(settings) if settings.partition.faulty_clients else set()
        on_device = self.trainable and (self.trainable, settings.training, weights)

        def call_of(client: int) -> tuple[Any, ...]:
            state = now.client_states.get(client, new_state)
            parts = self.holdings.of(client, now.round, float(state.get(_ACCURACY, 1)))
            seed = seeds.stateless_seed(method.seed, "client", now.round - 1, client)
            own_terms = terms | self.holdings.teaching(client) | {"seed": seed}
            return download, state, parts, own_terms, client in faulty, on_device

        return self.runner.map(Worker.train, map(call_of, clients))

    def _kept_by_client(self, upload: Upload) -> Arrays:
        if not self.settings.extra_data.top_up_below:
            return upload.client_state
        return upload.client_state | {
            _ACCURACY: upload.metrics["correct"] / max(int(upload.metrics["examples"]), 1)
        }

    def _divergence(self, subject: str, number: int) -> DivergenceError:
        unit = self.settings.round_name
        kept = f"The checkpoint of {unit} {number - 1} is intact. " if number > 1 else ""
        return DivergenceError(
            f"{subject} stopped being finite in {unit} {number}. "
            f"{kept}Try a lower --learning_rate, with a new --out."
        )

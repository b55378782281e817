"""A federation whose clients are stood in for by workers."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from lct_tf.federated import evaluation, last_layer
from lct_tf.federated.federation import Federation, OnClient, Record, training_record
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.plan import Upload, global_weights, with_global_weights
from lct_tf.federated.sampling import faulty_clients, sample_cohort
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.training.scores import count_outcomes
from lct_tf.trees import Arrays

_ACCURACY = "last_accuracy"  # In a client's state, beside the algorithm's own.


@dataclasses.dataclass(frozen=True)
class Simulation(Federation):
    holdings: Holdings
    labels: np.ndarray  # Of the whole dataset.
    shared_bytes: int = 0  # Of the images that clients give each other before the first round.
    private_weights: Arrays = dataclasses.field(default_factory=dict)  # At every client's start.
    trainable: bytes | None = None  # The TFLite file that clients train through, if they do.

    def _count_outcomes(self, checkpoint: Checkpoint, split: str) -> Arrays:
        rows = getattr(self.partition, split)
        logits = evaluation.float_logits(self.runner, global_weights(checkpoint.state), rows)
        if not np.isfinite(logits).all():
            raise self._divergence("The global model's outputs", checkpoint.round)
        return count_outcomes(logits, self.labels[rows])

    def _next(self, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
        if before.round < self.settings.method.training_rounds:
            return self._train(before, on_client)
        weights = global_weights(before.state)
        head, record = last_layer.solve(self.runner, self.holdings, weights, on_client)
        state = with_global_weights(before.state, head)
        return Checkpoint(before.round + 1, state, before.client_states), record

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

        in_turn, metrics = [[client] for client in sorted(cohort)], []
        for clients in in_turn if self.plan.traits.is_sequential else [cohort]:
            state, sums = self.plan.close_round(after.state, updates(clients))
            after = dataclasses.replace(after, state=state)
            metrics.append(sums)
        return after, training_record(len(cohort), metrics, uplink_bytes)

    def _uploads(self, now: Checkpoint, clients: list[int]) -> Iterator[Upload]:
        """Of the round `now.round`, which is under way."""
        settings, weights = self.settings, global_weights(now.state)
        download = self.plan.open_round(now.state)
        new_state = self.plan.init_client(weights=weights, private=self.private_weights)
        faulty = faulty_clients(settings) if settings.partition.faulty_clients else set()
        on_device = self.trainable and (self.trainable, settings.training, weights)

        def call_of(client: int) -> tuple[Any, ...]:
            state = now.client_states.get(client, new_state)
            parts = self.holdings.of(client, now.round, float(state.get(_ACCURACY, 1)))
            terms = self._terms(now.round, client) | self.holdings.teaching(client)
            return download, state, parts, terms, client in faulty, on_device

        return self.runner.map(Worker.train, map(call_of, clients))

    def _kept_by_client(self, upload: Upload) -> Arrays:
        if not self.settings.extra_data.top_up_below:
            return upload.client_state
        return upload.client_state | {
            _ACCURACY: upload.metrics["correct"] / max(int(upload.metrics["examples"]), 1)
        }

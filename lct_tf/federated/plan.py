"""The round plan: one round as graphs. An engine makes it, and any runner can execute it."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lct_tf.errors import RunError
from lct_tf.federated import robust
from lct_tf.federated.graph import Graph
from lct_tf.settings.aggregation import SECURE_SUM_BOUND, AggregationSettings
from lct_tf.trees import Arrays, all_finite, branch, flatten


class Download(NamedTuple):
    """What the server sends to each client of a round."""

    context: Arrays
    parameters: Arrays


class Upload(NamedTuple):
    """What a client's work comes to."""

    update: Arrays
    client_state: Arrays
    metrics: Arrays
    sent_bytes: int
    is_finite: bool


@dataclasses.dataclass(frozen=True)
class Traits:
    """What the code around a plan's graphs has to know."""

    averaged_keys: list[str]
    is_sequential: bool
    private_model: str | None
    needs_teacher: bool
    has_head: bool  # A last layer that can be solved.
    encoder_widths: dict[str, list[int]]
    aggregation: AggregationSettings


@dataclasses.dataclass(frozen=True)
class RoundPlan:
    """The pieces of TFF's broadcast form and MapReduce form, whichever engine made them.

    The server's state has the algorithm's under "algorithm", and any of the aggregators' under
    "aggregators".
    """

    init_server: Graph  # weights -> the algorithm's state
    init_aggregators: Graph  # -> the aggregators' state
    init_client: Graph  # weights, private -> client_state
    broadcast: Graph  # state -> context
    prepare: Graph  # state -> parameters, for encoding
    train: Graph  # context, client_state, data -> result
    encode: Graph  # result, parameters -> update, with any part for a secure sum under "secure"
    zero: Graph  # -> total
    accumulate: Graph  # total, update -> total
    report: Graph  # total -> aggregate
    update: Graph  # state, aggregate -> state, metrics
    traits: Traits

    def load_at_server(self) -> None:
        for piece in (
            self.broadcast,
            self.prepare,
            self.zero,
            self.accumulate,
            self.report,
            self.update,
        ):
            piece.loaded()

    def load_at_client(self) -> None:
        for piece in self.train, self.encode:
            piece.loaded()

    def initial_state(self, weights: Arrays) -> Arrays:
        return flatten(
            {"algorithm": self.init_server(weights=weights), "aggregators": self.init_aggregators()}
        )

    def open_round(self, state: Arrays) -> Download:
        return Download(self.broadcast(state=state), self.prepare(state=state))

    def upload(self, download: Download, result: Arrays) -> Upload:
        aggregation, is_finite = self.traits.aggregation, all_finite(result)
        if not is_finite and (aggregation.is_robust or aggregation.zeroing_norm):
            result, is_finite = robust.silenced(result), True
        if aggregation.secure_sum and is_finite:
            _check_secure_bound(result, self.traits.averaged_keys)
        update = (
            result
            if aggregation.is_robust
            else self.encode(result=result, parameters=download.parameters)
        )
        encoded_bytes = sum(array.nbytes for array in update.values())
        return Upload(
            update=update,
            client_state=branch(result, "state"),
            metrics=branch(result, "metrics"),
            sent_bytes=encoded_bytes
            if aggregation.compression_bits
            else int(result["message_bytes"]),
            is_finite=is_finite,
        )

    def close_round(self, state: Arrays, updates: Iterable[Arrays]) -> tuple[Arrays, Arrays]:
        """The next state and the round's metrics. A mean holds only one update at a time."""
        if self.traits.aggregation.is_robust:
            result = robust.merged(list(updates), self.traits.aggregation)
            updates = [self.encode(result=result, parameters=self.prepare(state=state))]
        total = self.zero()
        secure: Arrays = {}
        for update in updates:
            total = self.accumulate(total=total, update=update)
            # In a simulation a secure sum is plain addition.
            secure = {n: secure.get(n, 0) + part for n, part in branch(update, "secure").items()}
        outcome = self.update(state=state, aggregate=self.report(total=total), secure=secure)
        return branch(outcome, "state"), branch(outcome, "metrics")

    def to_json(self) -> str:
        return json.dumps(
            dataclasses.asdict(self), default=lambda raw: base64.b64encode(raw).decode()
        )

    @classmethod
    def from_json(cls, text: str) -> "RoundPlan":
        stored = json.loads(text)
        traits = stored.pop("traits")
        graphs = {
            name: Graph(**graph | {"definition": base64.b64decode(graph["definition"])})
            for name, graph in stored.items()
        }
        aggregation = AggregationSettings(**traits.pop("aggregation"))
        return cls(**graphs, traits=Traits(**traits, aggregation=aggregation))


def _check_secure_bound(result: Arrays, averaged_keys: list[str]) -> None:
    weight, summed = float(result["weight"]), branch(result, "message").items()
    sizes = [
        np.abs(array).max() * (weight if path.split("/")[0] in averaged_keys else 1)
        for path, array in summed
    ]
    if max(weight, *sizes) > SECURE_SUM_BOUND:
        raise RunError("An update is too large for --secure_sum, which would clip it silently.")


def global_weights(state: Arrays) -> Arrays:
    return branch(state, "algorithm/weights")


def with_global_weights(state: Arrays, changed: Arrays) -> Arrays:
    return state | flatten({"algorithm": {"weights": changed}})

"""The round plan: one round as graphs. An engine makes it, and any runner can execute it."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from typing import NamedTuple

from lct_tf.federated.graph import Graph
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
    message_bytes: int
    is_finite: bool


@dataclasses.dataclass(frozen=True)
class RoundPlan:
    """The pieces of TFF's broadcast form and MapReduce form, whichever engine made them.

    The server's state has the algorithm's under "algorithm", and any of the aggregators' under
    "aggregators".
    """

    init_server: Graph  # weights -> the algorithm's state
    init_aggregators: Graph  # -> the aggregators' state
    init_client: Graph  # weights -> client_state
    broadcast: Graph  # state -> context
    prepare: Graph  # state -> parameters, for encoding
    train: Graph  # context, client_state, data -> result
    encode: Graph  # result, parameters -> update
    zero: Graph  # -> total
    accumulate: Graph  # total, update -> total
    report: Graph  # total -> aggregate
    update: Graph  # state, aggregate -> state, metrics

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

    def work(self, download: Download, client_state: Arrays, data: Arrays) -> Upload:
        result = self.train(context=download.context, client_state=client_state, data=data)
        return self.upload(download, result)

    def upload(self, download: Download, result: Arrays) -> Upload:
        return Upload(
            update=self.encode(result=result, parameters=download.parameters),
            client_state=branch(result, "state"),
            metrics=branch(result, "metrics"),
            message_bytes=sum(array.nbytes for array in branch(result, "message").values()),
            is_finite=all_finite(result),
        )

    def close_round(self, state: Arrays, updates: Iterable[Arrays]) -> tuple[Arrays, Arrays]:
        """The next state and the round's metrics. Only one update is held at a time."""
        total = self.zero()
        for update in updates:
            total = self.accumulate(total=total, update=update)
        outcome = self.update(state=state, aggregate=self.report(total=total))
        return branch(outcome, "state"), branch(outcome, "metrics")

    def to_json(self) -> str:
        return json.dumps(
            dataclasses.asdict(self), default=lambda raw: base64.b64encode(raw).decode()
        )

    @classmethod
    def from_json(cls, text: str) -> "RoundPlan":
        return cls(
            **{
                name: Graph(**graph | {"definition": base64.b64decode(graph["definition"])})
                for name, graph in json.loads(text).items()
            }
        )


def global_weights(state: Arrays) -> Arrays:
    return branch(state, "algorithm/weights")


def with_global_weights(state: Arrays, changed: Arrays) -> Arrays:
    return state | flatten({"algorithm": {"weights": changed}})

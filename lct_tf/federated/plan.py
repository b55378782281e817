"""Defines the round plan: one round as graphs, which an engine makes and any backend runs."""

import base64
import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator

import numpy as np

from lct_tf import trees
from lct_tf.aggregators import build_aggregator
from lct_tf.aggregators.compression import compress, decompress
from lct_tf.aggregators.mean import Aggregator
from lct_tf.errors import RunError
from lct_tf.graph import Graph
from lct_tf.settings.aggregation import SECURE_SUM_BOUND, AggregationSettings
from lct_tf.trees import Arrays, branch, flatten

USUAL_METRICS = {"loss", "correct", "examples"}


@dataclasses.dataclass(frozen=True)
class Traits:
    """Holds the facts about a plan that the code around its graphs needs."""

    features: dict[str, bool]  # As `settings.compatibility` names them.
    averaged_keys: list[str]  # The other keys of a message are summed.
    private_model: str | None
    encoder_widths: dict[str, list[int]]
    expected_clients: int  # What a private sum is divided by.
    cached_views: int  # How many views of each image have cached features, or 0.


@dataclasses.dataclass(frozen=True)
class RoundPlan:
    """A round whose updates are combined by `lct_tf.aggregators`.

    A client's result has its "message", "weight", "metrics" and "state", and the message's
    "compact" form if it has one. An update is the part of that which goes to the server.
    """

    init_server: Graph  # weights -> the algorithm's state
    init_client: Graph  # weights, private -> client_state
    restructure: Graph  # state -> weights, or nothing
    personal: Graph  # weights, client_state -> weights, or nothing
    broadcast: Graph  # state -> context
    train: Graph  # context, client_state, data -> result
    expand: Graph  # compact, state -> message, or nothing
    update: Graph  # state, message -> state
    result_specs: dict[str, tuple[list[int], str]]  # Shapes and types.
    traits: Traits
    aggregation: AggregationSettings

    def initial_state(self, weights: Arrays) -> Arrays:
        return self.resumed(flatten({"algorithm": self.init_server(weights=weights)}))

    def resumed(self, state: Arrays) -> Arrays:
        """Adapts a state that either engine left. No aggregator remembers earlier rounds."""
        return flatten({"algorithm": branch(state, "algorithm")})

    def open_round(self, state: Arrays) -> Arrays:
        """Returns what the server sends to each client."""
        return flatten({"context": self.broadcast(state=state)})

    def upload(self, download: Arrays, result: Arrays) -> Arrays:
        """Turns a client's result into its update."""
        if self.aggregation.secure_sum:
            return self._encoded(branch(result, "message"), result)
        message, bits = self._sent_part(result), self.aggregation.compression_bits
        return _update(compress(message, bits) if bits else message, result)

    def received(self, state: Arrays, update: Arrays) -> Arrays:
        """Decodes an update at the server, and applies the bounds that its client might not."""
        if self.aggregation.secure_sum:
            return update
        message = branch(update, "message")
        if bits := self.aggregation.compression_bits:
            message = decompress(message, bits, self._sent_part(self.zero_result))
        return self._encoded(self.expand(compact=message, state=state) or message, update)

    def close_round(self, state: Arrays, received: Iterable[Arrays]) -> Arrays:
        """Returns the next state. It takes the updates one at a time."""
        zeros, sums = self._averaged_and_summed(branch(self.zero_result, "message"))

        def averaged_parts() -> Iterator[tuple[Arrays, float]]:
            for update in received:
                averaged, summed = self._averaged_and_summed(branch(update, "message"))
                sums.update(trees.total([sums, summed]))
                yield averaged, float(update["weight"])

        mean = self._aggregator.reduce(averaged_parts(), zeros)
        return self.update(state=state, message=mean | sums)

    def sent_bytes(self, update: Arrays) -> int:
        return trees.size_in_bytes(branch(update, "message"))

    def load(self, is_client: bool) -> None:
        """Optimises the graphs now, which keeps that out of the first round's time."""
        for graph in [self.train] if is_client else [self.broadcast, self.update]:
            graph.loaded()

    @functools.cached_property
    def zero_result(self) -> Arrays:
        return {path: np.zeros(*spec) for path, spec in self.result_specs.items()}

    @functools.cached_property
    def _aggregator(self) -> Aggregator:
        return build_aggregator(self.aggregation, self.traits.expected_clients)

    def _encoded(self, message: Arrays, result: Arrays) -> Arrays:
        averaged, summed = self._averaged_and_summed(message)
        averaged, weight = self._aggregator.encode(averaged, float(result["weight"]))
        return _update(averaged | summed, result | {"weight": np.asarray(weight, np.float32)})

    def _averaged_and_summed(self, message: Arrays) -> tuple[Arrays, Arrays]:
        keys = self.traits.averaged_keys
        averaged = {path: each for path, each in message.items() if path.split("/")[0] in keys}
        return averaged, {path: each for path, each in message.items() if path not in averaged}

    def _sent_part(self, result: Arrays) -> Arrays:
        return branch(result, "compact") or branch(result, "message")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), default=lambda b: base64.b64encode(b).decode())

    @staticmethod
    def from_json(text: str) -> "RoundPlan":
        stored = json.loads(text)
        for name, each in stored.items():
            if "definition" in each:
                stored[name] = Graph(**each | {"definition": base64.b64decode(each["definition"])})
        stored["traits"] = Traits(**stored["traits"])
        stored["aggregation"] = AggregationSettings(**stored["aggregation"])
        return (MapReducePlan if "accumulate" in stored else RoundPlan)(**stored)


@dataclasses.dataclass(frozen=True)
class MapReducePlan(RoundPlan):
    """A round whose updates are combined by `tff.aggregators`, in TFF's MapReduce form."""

    init_aggregators: Graph  # -> the aggregators' state
    prepare: Graph  # state -> parameters, for encoding
    encode: Graph  # result, parameters -> encoded, with any part for a secure sum under "secure"
    zero: Graph  # -> total
    accumulate: Graph  # total, encoded -> total
    report: Graph  # total -> aggregate, which `update` takes in place of a message

    def resumed(self, state: Arrays) -> Arrays:
        return super().resumed(state) | flatten({"aggregators": self.init_aggregators()})

    def open_round(self, state: Arrays) -> Arrays:
        return super().open_round(state) | flatten({"parameters": self.prepare(state=state)})

    def upload(self, download: Arrays, result: Arrays) -> Arrays:
        if self.aggregation.secure_sum:
            summed = super().upload(download, result)
            largest = (np.abs(each).max() for each in branch(summed, "message").values())
            if max(summed["weight"], *largest) > SECURE_SUM_BOUND:
                raise RunError("An update is too large for --secure_sum, which would clip it.")
        encoded = self.encode(result=result, parameters=branch(download, "parameters"))
        return _update(encoded, result)

    def received(self, state: Arrays, update: Arrays) -> Arrays:
        return branch(update, "message")

    def close_round(self, state: Arrays, received: Iterable[Arrays]) -> Arrays:
        total, secure = self.zero(), trees.total([])
        for encoded in received:
            total = self.accumulate(total=total, encoded=encoded)
            secure = trees.total([secure, branch(encoded, "secure")])  # Simulated by addition.
        outcome = self.update(state=state, aggregate=self.report(total=total), secure=secure)
        return branch(outcome, "state")

    def sent_bytes(self, update: Arrays) -> int:
        if self.aggregation.compression_bits:
            return super().sent_bytes(update)
        return trees.size_in_bytes(self._sent_part(self.zero_result))

    def load(self, is_client: bool) -> None:
        super().load(is_client)
        for graph in [self.encode] if is_client else [self.zero, self.accumulate, self.report]:
            graph.loaded()


def _update(message: Arrays, result: Arrays) -> Arrays:
    metrics = branch(result, "metrics")
    return flatten({"message": message, "weight": result["weight"], "metrics": metrics})


def global_weights(state: Arrays) -> Arrays:
    return branch(state, "algorithm/weights")

"""Defines a federated algorithm as a few pure TensorFlow functions over explicit state."""

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from lct_tf.models.network import Network, Weights
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree


class Reduction(enum.Enum):
    """Says how the clients' messages under one key are combined."""

    MEAN = enum.auto()  # Weighted by `ClientResult.weight`, unless the run aggregates otherwise.
    SUM = enum.auto()


class Models(NamedTuple):
    shared: Network  # Its weights are whatever the algorithm assigns.
    private: Network | None  # Its weights stay with the client from round to round.


class ClientResult(NamedTuple):
    message: Mapping[str, Tree]  # With the weight and the metrics, all that leaves the client.
    weight: tf.Tensor
    state: Tree  # Stays on the client until its next round.
    metrics: Tree  # What `train_locally` reports, and any further scalars to record.


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """One round is `broadcast`, `client_update` at each client, `reductions`, `server_update`.

    The server's state keeps the global model under the key "weights". The functions are traced in
    a plain graph, where `==` compares tensors by identity: use `tf.equal`.
    """

    init_server: Callable[[Weights], Tree]
    broadcast: Callable[[Tree], Tree]
    client_update: Callable[[Models, Tree, Tree, ClientData], ClientResult]
    reductions: Mapping[str, Reduction]
    server_update: Callable[[Tree, Mapping[str, Tree]], Tree]
    init_client: Callable[[Weights], Tree] = lambda weights: {}
    # Decodes a compact message, given the broadcast, into the form that is reduced.
    expand: Callable[[Tree, Tree], Tree] | None = None
    is_sequential: bool = False  # The server updates after each client.
    private_model: str | None = None  # A name as for --model.
    needs_teacher: bool = False
    # Returns the next round's weights from the server's state. If they have other shapes, the round
    # is compiled again for the smaller model, and the server's state starts afresh.
    restructure: Callable[[Tree], Tree] | None = None
    # Returns a client's personal weights, given the global weights and the client's state.
    personal_weights: Callable[[Weights, Tree], Weights] | None = None

    def keys_of(self, reduction: Reduction) -> list[str]:
        return sorted(key for key, each in self.reductions.items() if each is reduction)

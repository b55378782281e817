"""Binds an algorithm to a model and an aggregation, as the input of both engines."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from lct_tf import user_code
from lct_tf.federated.algorithm import Algorithm, Models, Reduction
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import USUAL_METRICS, RoundPlan, Traits
from lct_tf.graph import Graph, trace
from lct_tf.layers.compat import reseed
from lct_tf.models.network import Network, Weights
from lct_tf.models.pruning import encoder_widths
from lct_tf.models.registry import ModelSpec, check_model_name
from lct_tf.settings import AggregationSettings, TrainingSettings
from lct_tf.training.solved_head import HEAD
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree, flatten

_PRIVATE = "private_model"  # The key of the private model's weights in a client's state.


@dataclasses.dataclass(frozen=True)
class Program:
    algorithm: Algorithm
    build_model: Callable[[], keras.Model]
    aggregation: AggregationSettings = dataclasses.field(default_factory=AggregationSettings)
    expected_clients: int = 1  # What a private sum is divided by.
    build_private: Callable[[], keras.Model] | None = None
    views: int = 0  # The views of each image whose frozen features are cached, or 0.
    ramps_rate: bool = False  # The learning rate changes within a round.

    @classmethod
    def named(
        cls,
        name: str,
        training: TrainingSettings,
        model: ModelSpec,
        aggregation: AggregationSettings,
        expected_clients: int,
    ) -> "Program":
        algorithm, private = build_algorithm(name, training), None
        if algorithm.private_model:
            check_model_name(algorithm.private_model, "mentor")
            private = model.named(algorithm.private_model).build
        # A user's algorithm may change the images, which cached features would not follow.
        views = 0 if user_code.is_named(name) else _views(training, model)
        is_muon = training.optimizer == "muon"
        return cls(algorithm, model.build, aggregation, expected_clients, private, views, is_muon)

    @functools.cached_property
    def init_client(self) -> tuple[Graph, Tree]:
        """Traces a client's first state, from `weights` and any `private` ones."""

        def first_state(weights: Weights, private: Tree) -> Tree:
            state = self.algorithm.init_client(weights)
            return {**state, _PRIVATE: private} if private else {**state}

        private = _shapes_only(self.build_private).specs() if self.build_private else {}
        return trace(first_state, weights=self.weight_specs, private=private)

    def train_client(self, context: Tree, client_state: Tree, data: Tree) -> Tree:
        """Trains one client. Call it while building a graph, outside any `tf.function`."""
        private = Network(self.build_private()) if self.build_private else None
        models = Models(Network(self.build_model()), private)  # No variable can be made inside.

        @tf.function(autograph=False)
        def update(context: Tree, state: Tree, data: ClientData) -> Tree:
            if private:
                private.assign(state[_PRIVATE])
            for network in filter(None, models):
                reseed(network.model, data.seed)
            own_state = {key: value for key, value in state.items() if key != _PRIVATE}
            result = self.algorithm.client_update(models, context, own_state, data)
            kept = {**result.state, **({_PRIVATE: private.read()} if private else {})}
            outcome = result._asdict() | {"state": kept}
            if expand := self.algorithm.expand:
                outcome |= {"compact": result.message, "message": expand(result.message, context)}
            return outcome

        result = update(context, client_state, ClientData(**data))
        if result["message"].keys() != self.algorithm.reductions.keys():
            raise ValueError(
                f"the message has {sorted(result['message'])}, and each needs a reduction"
            )
        if missing := USUAL_METRICS - result["metrics"].keys():
            raise ValueError(f"the metrics lack {sorted(missing)}, which train_locally gives")
        for name, each in result["metrics"].items():
            if not (tf.is_tensor(each) and (each.dtype.is_floating or each.dtype.is_integer)):
                raise ValueError(f"the metric {name!r} must be a tensor of numbers")
        tf.nest.assert_same_structure(result["state"], client_state, check_types=False)
        return result

    def plan(self, broadcast: Graph, train: Graph, result: Tree) -> RoundPlan:
        """Completes an engine's graphs for the clients, whose `result` has these specs."""
        algorithm = self.algorithm

        def update(state: Tree, message: Tree) -> Tree:
            updated = algorithm.server_update(state["algorithm"], message)
            tf.nest.assert_same_structure(updated, state["algorithm"], check_types=False)
            return {"algorithm": updated}

        def expand(compact: Tree, state: Tree) -> Tree:
            context = algorithm.broadcast(state["algorithm"])
            return algorithm.expand(compact, context) if algorithm.expand else {}

        def restructure(state: Tree) -> Tree:
            return algorithm.restructure(state["algorithm"]) if algorithm.restructure else {}

        def personal(weights: Weights, client_state: Tree) -> Tree:
            if not algorithm.personal_weights:
                return {}
            own = {key: each for key, each in client_state.items() if key != _PRIVATE}
            found = algorithm.personal_weights(weights, own)
            ours, theirs = ({p: t.shape for p, t in flatten(e).items()} for e in (weights, found))
            if ours != theirs or not own:
                raise ValueError("personal_weights needs a client state, and must give all weights")
            return found

        init_server, state = self.init_server
        sent = {key: specs for key, specs in result.items() if key != "state"}
        init_client, client_state = self.init_client
        return RoundPlan(
            init_server=init_server,
            init_client=init_client,
            restructure=trace(restructure, state=state)[0],
            personal=trace(personal, weights=self.weight_specs, client_state=client_state)[0],
            broadcast=broadcast,
            train=train,
            expand=trace(expand, compact=result.get("compact", {}), state=state)[0],
            update=trace(update, state=state, message=result["message"])[0],
            result_specs={p: (s.shape.as_list(), s.dtype.name) for p, s in flatten(sent).items()},
            traits=self.traits,
            aggregation=self.aggregation,
        )

    @functools.cached_property
    def init_server(self) -> tuple[Graph, Tree]:
        graph, specs = trace(
            lambda weights: self.algorithm.init_server(weights), weights=self.weight_specs
        )
        return graph, {"algorithm": specs}

    @property
    def traits(self) -> Traits:
        algorithm, last = self.algorithm, self._shared.model.layers[-1]
        is_dense = isinstance(last, keras.layers.Dense)
        features = {
            "sequential": algorithm.is_sequential,
            "summed": algorithm.keys_of(Reduction.SUM) and not algorithm.is_sequential,
            "stateful": self.init_client[0].outputs,
            "taught": algorithm.needs_teacher,
            "personal": algorithm.personal_weights,
            "batch_norm": self.weight_specs["statistics"],
            "statistics": self.weight_specs["statistics"],
            "dense_head": is_dense and last.name == HEAD and last.use_bias,
        }
        return Traits(
            features={name: bool(holds) for name, holds in features.items()},
            averaged_keys=algorithm.keys_of(Reduction.MEAN),
            private_model=algorithm.private_model,
            encoder_widths=encoder_widths(flatten(self.weight_specs)),
            expected_clients=self.expected_clients,
            cached_views=self.views * ("features" in self.data_specs),
        )

    @property
    def weight_specs(self) -> Weights:
        return self._shared.specs()

    @property
    def data_specs(self) -> Tree:
        images, *conditions = self._shared.model.inputs  # The VAE takes the class too.
        classes = (conditions or self._shared.model.outputs)[0].shape[-1]
        specs = {
            "images": tf.TensorSpec([None, *images.shape[1:]], tf.uint8),
            "labels": tf.TensorSpec([None], tf.int32),
            "seed": tf.TensorSpec([2], tf.int64),
            "learning_rate": tf.TensorSpec([], tf.float32),
            "class_shares": tf.TensorSpec([classes], tf.float32),
            "rounds_left": tf.TensorSpec([], tf.int32),
        }
        if self.ramps_rate:
            specs["next_learning_rate"] = specs["learning_rate"]
        if self.algorithm.needs_teacher:
            specs["teacher_logits"] = tf.TensorSpec([None, classes], tf.float32)
        if self.views and (end := self._shared.frozen_end) is not None:
            specs["features"] = tf.TensorSpec([self.views, *end.shape], tf.float32)
        return specs

    @functools.cached_property
    def _shared(self) -> Network:
        return _shapes_only(self.build_model)


def _shapes_only(build_model: Callable[[], keras.Model]) -> Network:
    """Builds the model only for its shapes, in a graph that never runs."""
    with tf.Graph().as_default():
        return Network(build_model())


def _views(training: TrainingSettings, model: ModelSpec) -> int:
    """Counts the augmented views of an image, or returns 0 if features cannot be cached."""
    is_moved = training.shift or training.rotate or training.zoom or training.qat_rounds
    may_drop = model.settings.dropout or user_code.is_named(model.settings.model)
    if is_moved or not model.has_frozen_part or (model.settings.head_only and may_drop):
        return 0
    return 1 + training.mirror

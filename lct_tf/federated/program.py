"""An algorithm bound to a model and a way of aggregating: what both engines compile."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Algorithm, Models, Reduction
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.graph import Graph, trace
from lct_tf.federated.plan import Traits
from lct_tf.layers.compat import reseed
from lct_tf.models.network import Network, Weights
from lct_tf.models.pruning import encoder_widths
from lct_tf.models.registry import ModelSpec, check_model_name
from lct_tf.settings import AggregationSettings, TrainingSettings
from lct_tf.training.descent import ClientData
from lct_tf.training.solved_head import HEAD
from lct_tf.trees import Tree, flatten

_PRIVATE = "private_model"  # In a client's state.


@dataclasses.dataclass(frozen=True)
class Program:
    algorithm: Algorithm
    build_model: Callable[[], keras.Model]
    aggregation: AggregationSettings = dataclasses.field(default_factory=AggregationSettings)
    expected_clients: int = 1  # What a private sum is divided by.
    build_private: Callable[[], keras.Model] | None = None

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
        program = cls(algorithm, model.build, aggregation, expected_clients, private)
        program.check_guarantees()
        return program

    def check_guarantees(self) -> None:
        """Refuses an algorithm or a model that would void what the aggregation promises."""
        flags, algorithm = self.aggregation.flags(), self.algorithm
        if flags and algorithm.is_sequential:
            raise InputError(f"{flags[0]} cannot go with an algorithm that averages nothing.")
        if (sums := algorithm.keys_of(Reduction.SUM)) and (guards := self.aggregation.guards()):
            raise InputError(
                f"{guards[0]} bounds what is averaged, but this algorithm also sums {sums[0]!r}."
            )
        if algorithm.expand and (coded := {"--secure_sum", "--compression_bits"} & set(flags)):
            raise InputError(
                f"{min(coded)} cannot go with an algorithm that the server must decode."
            )
        if self.aggregation.is_private and self.weight_specs["statistics"]:
            raise InputError(
                "--noise_multiplier needs --normalization=group: noise ruins BatchNorm's "
                "statistics, and without noise they would void the guarantee."
            )
        if self.aggregation.is_private and self.init_client[0].outputs:
            raise InputError(
                "--noise_multiplier cannot go with an algorithm whose clients keep state, which "
                "would show in which rounds they took part."
            )

    @functools.cached_property
    def init_client(self) -> tuple[Graph, Tree]:
        """From `weights` and any `private` ones to a client's first state; and its specs."""

        def first_state(weights: Weights, private: Tree) -> Tree:
            return {
                **self.algorithm.init_client(weights),
                **({_PRIVATE: private} if private else {}),
            }

        private = _outline(self.build_private).specs() if self.build_private else {}
        return trace(first_state, weights=self.weight_specs, private=private)

    def train_client(self, context: Tree, client_state: Tree, data: Tree) -> Tree:
        """One client's update. Call it while building a graph, outside any `tf.function`."""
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
            expand = self.algorithm.expand
            sent = tf.nest.flatten(result.message)
            return result._asdict() | {
                "message": expand(result.message, context) if expand else result.message,
                "message_bytes": sum(tf.size(each, tf.int64) * each.dtype.size for each in sent),
                "state": {**result.state, **({_PRIVATE: private.read()} if private else {})},
            }

        result = update(context, client_state, ClientData(**data))
        if result["message"].keys() != self.algorithm.reductions.keys():
            raise ValueError(
                f"the message has {sorted(result['message'])}, and each needs a reduction"
            )
        if missing := {"loss", "correct", "examples"} - result["metrics"].keys():
            raise ValueError(f"the metrics lack {sorted(missing)}, which train_locally gives")
        tf.nest.assert_same_structure(result["state"], client_state, check_types=False)
        return result

    @property
    def traits(self) -> Traits:
        last = self._shared.model.layers[-1]
        return Traits(
            averaged_keys=self.algorithm.keys_of(Reduction.MEAN),
            is_sequential=self.algorithm.is_sequential,
            private_model=self.algorithm.private_model,
            needs_teacher=self.algorithm.needs_teacher,
            has_head=isinstance(last, keras.layers.Dense) and last.name == HEAD and last.use_bias,
            encoder_widths=encoder_widths(flatten(self.weight_specs)),
            aggregation=self.aggregation,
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
        if self.algorithm.needs_teacher:
            specs["teacher_logits"] = tf.TensorSpec([None, classes], tf.float32)
        return specs

    @functools.cached_property
    def _shared(self) -> Network:
        return _outline(self.build_model)


def _outline(build_model: Callable[[], keras.Model]) -> Network:
    """Built only for its shapes, in a graph that never runs."""
    with tf.Graph().as_default():
        return Network(build_model())

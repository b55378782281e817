"""An algorithm as a TFF iterative process."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf
import tensorflow_federated as tff

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Reduction
from lct_tf.federated.algorithms import build_algorithm, check_algorithm_name
from lct_tf.federated.program import Program
from lct_tf.models.network import Network
from lct_tf.options import accept
from lct_tf.settings import TrainingSettings
from lct_tf.trees import Tree
from tff_pipelines.aggregators import mean_factory, sum_factory
from tff_pipelines.context import keep_in_process


@dataclasses.dataclass(frozen=True)
class Round:
    """A round in two computations, since TFF's MapReduce form refuses outputs at the clients."""

    init_aggregators: tff.Computation  # -> state@SERVER
    train: tff.Computation  # state@SERVER, {state, data}@CLIENTS -> result@CLIENTS
    combine: tff.Computation  # state@SERVER, result@CLIENTS -> state@SERVER, metrics@SERVER


def build_process(
    build_model: Callable[[], keras.Model], algorithm: str = "fedavg", **training: Any
) -> tff.templates.IterativeProcess:
    """The process that `lct federate` compiles, for a model of uint8-range images to logits.

    `training` takes the fields of `TrainingSettings`. `next(state, clients)` takes, for each
    client, `{"data": ..., "state": {}}` with the fields of `ClientData` in their order, and returns
    the state, the clients' states and the metrics.

    `initialize`, `next` and any computation that calls them run in this process, and open no port.
    """
    check_algorithm_name(algorithm)
    settings = TrainingSettings(**accept(training, TrainingSettings.declared()))
    built = build_algorithm(algorithm, settings)
    if built.is_sequential or built.private_model:
        raise InputError(f"{algorithm} needs the round loop of `lct federate` around its process.")
    return iterative_process(Program(built, build_model))


def iterative_process(program: Program) -> tff.templates.IterativeProcess:
    parts = build_round(program)

    @tff.tensorflow.computation
    def init_server() -> Tree:
        return _ordered(program.algorithm.init_server(Network(program.build_model()).read()))

    @tff.federated_computation
    def initialize() -> Any:
        algorithm_state = tff.federated_eval(init_server, tff.SERVER)
        return tff.federated_zip(
            {"aggregators": parts.init_aggregators(), "algorithm": algorithm_state}
        )

    @tff.federated_computation(*parts.train.type_signature.parameter)
    def next_round(state: Any, clients: Any) -> Any:
        results = parts.train(state, clients)
        state, metrics = parts.combine(state, results)
        return state, results["state"], metrics

    keep_in_process(init_server, parts.train)
    return tff.templates.IterativeProcess(initialize, next_round)


def build_round(program: Program) -> Round:
    algorithm = program.algorithm
    weights_type = _type_of(program.weight_specs)
    algorithm_type = _local(algorithm.init_server, weights_type).type_signature.result
    client_state_type = _type_of(_ordered(program.init_client[1]))
    client_type = _struct({"data": _type_of(program.data_specs), "state": client_state_type})

    broadcast = _local(algorithm.broadcast, algorithm_type)
    train_client = _local(
        lambda context, client: program.train_client(context, client["state"], client["data"]),
        broadcast.type_signature.result,
        client_type,
    )
    result_type = train_client.type_signature.result
    server_update = _local(algorithm.server_update, algorithm_type, result_type["message"])
    factories = {
        Reduction.MEAN: mean_factory(program.aggregation, program.expected_clients),
        Reduction.SUM: sum_factory(program.aggregation),
    }
    keys, aggregators = {}, {}
    for reduction, factory in factories.items():
        if own_keys := algorithm.keys_of(reduction):
            value_type = _struct({key: result_type["message"][key] for key in own_keys})
            keys[reduction.name] = own_keys
            aggregators[reduction.name] = _aggregator(factory, value_type, result_type["weight"])

    @tff.federated_computation
    def init_aggregators() -> Any:
        return tff.federated_zip({key: each.initialize() for key, each in aggregators.items()})

    aggregators_type = init_aggregators.type_signature.result.member
    state_type = tff.FederatedType(
        _struct({"aggregators": aggregators_type, "algorithm": algorithm_type}), tff.SERVER
    )

    @tff.federated_computation(state_type, tff.FederatedType(client_type, tff.CLIENTS))
    def train(state: Any, clients: Any) -> Any:
        context = tff.federated_broadcast(tff.federated_map(broadcast, state["algorithm"]))
        return tff.federated_map(train_client, (context, clients))

    @tff.federated_computation(state_type, train.type_signature.result)
    def combine(state: Any, results: Any) -> Any:
        outputs = {}
        reduced: dict[str, Any] = {}
        for name, aggregator in aggregators.items():
            value = tff.federated_zip({key: results["message"][key] for key in keys[name]})
            weight = [results["weight"]] if aggregator.is_weighted else []
            outputs[name] = aggregator.next(state["aggregators"][name], value, *weight)
            reduced |= {key: outputs[name].result[key] for key in keys[name]}
        aggregate = tff.federated_zip(dict(sorted(reduced.items())))
        next_state = {
            "aggregators": {key: output.state for key, output in outputs.items()},
            "algorithm": tff.federated_map(server_update, (state["algorithm"], aggregate)),
        }
        return tff.federated_zip(next_state), tff.federated_sum(results["metrics"])

    return Round(init_aggregators, train, combine)


def _aggregator(
    factory: Any, value_type: tff.Type, weight_type: tff.Type
) -> tff.templates.AggregationProcess:
    if isinstance(factory, tff.aggregators.WeightedAggregationFactory):
        return factory.create(value_type, weight_type)
    return factory.create(value_type)


def _local(function: Callable[..., Tree], *types: tff.Type) -> tff.Computation:
    """A TensorFlow computation whose results are in key order, since TFF's types are ordered."""
    if len(types) == 1:
        return tff.tensorflow.computation(lambda only: _ordered(function(only)), *types)
    return tff.tensorflow.computation(lambda one, two: _ordered(function(one, two)), *types)


def _ordered(tree: Any) -> Any:
    return {key: _ordered(tree[key]) for key in sorted(tree)} if isinstance(tree, Mapping) else tree


def _struct(members: Mapping[str, tff.Type]) -> tff.Type:
    return tff.StructWithPythonType(list(members.items()), dict)


def _type_of(specs: Any) -> tff.Type:
    if isinstance(specs, tf.TensorSpec):
        return tff.TensorType(specs.dtype.as_numpy_dtype, specs.shape.as_list())
    return _struct({key: _type_of(spec) for key, spec in specs.items()})

"""Builds an algorithm as a TFF iterative process."""

import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Reduction
from lct_tf.federated.algorithms import build_algorithm, check_algorithm_name
from lct_tf.federated.program import Program
from lct_tf.models.network import Network
from lct_tf.options import accept
from lct_tf.settings import ScheduleSettings, TrainingSettings
from lct_tf.trees import Tree, flatten
from tff_pipelines.aggregators import mean_factory, sum_factory
from tff_pipelines.clients import as_tensors
from tff_pipelines.context import convert_clients, keep_in_process

_log = logging.getLogger(__name__)
_NUMBER = re.compile(r"_(\d+)(?=\.)")


@dataclasses.dataclass(frozen=True)
class Round:
    """Holds a round as two computations, as TFF's MapReduce form refuses outputs at clients."""

    init_aggregators: tff.Computation  # -> state@SERVER
    train: tff.Computation  # state@SERVER, {state, data}@CLIENTS -> result@CLIENTS
    combine: tff.Computation  # state@SERVER, result@CLIENTS -> state@SERVER, metrics@SERVER


def build_process(
    build_model: Callable[[], keras.Model], algorithm: str = "fedavg", **training: Any
) -> tff.templates.IterativeProcess:
    """Returns the process that `lct federate` compiles, for a model from 0-255 pixels to logits.

    `training` takes the fields of `TrainingSettings`, and a `learning_rate`. `next(state, clients)`
    returns the state, the clients' states and the summed metrics. A client is a `tf.data.Dataset`,
    or `{"data": ..., "state": ...}` with a dataset or the fields of `ClientData` as its data.

    `initialize`, `next` and any computation that calls them run in this process, and open no port.
    """
    check_algorithm_name(algorithm)
    given = accept(
        training, [*TrainingSettings.declared(), *ScheduleSettings.only("learning_rate")]
    )
    settings, rate = TrainingSettings.pick(given), ScheduleSettings.pick(given).learning_rate
    rates: dict[str, float] = {"scheduled_rate": 1.0}
    if algorithm == "muon" and "server_learning_rate" in given:
        if "learning_rate" in given:
            raise InputError("Muon has one rate. Give learning_rate or server_learning_rate.")
        _log.warning("Muon steps at server_learning_rate, whatever learning_rate a client has.")
    elif algorithm == "muon":
        rate = given.get("learning_rate", settings.server_learning_rate)
        rates["rate_factor"] = 1 / settings.server_learning_rate
    if settings.optimizer == "muon":
        raise InputError('In a federation, Muon is algorithm="muon".')
    built = build_algorithm(algorithm, settings)
    if built.is_sequential or built.private_model:
        raise InputError(f"{algorithm} needs the round loop of `lct federate` around its process.")
    return _iterative_process(Program(built, build_model), rate, rates)


def set_weights(model: keras.Model, state: Tree) -> keras.Model:
    """Puts the global weights of a process's state into a model of the same layers."""
    network, weights = Network(model), flatten(state["algorithm"]["weights"])
    # Keras numbers unnamed layers by what was built before, but always in the order of building.
    ours, theirs = (sorted(each, key=_by_layer) for each in (flatten(network.variables), weights))
    if [_by_layer(path)[0] for path in ours] == [_by_layer(path)[0] for path in theirs]:
        weights = {path: weights[other] for path, other in zip(ours, theirs, strict=True)}
    network.load(weights)
    return model


def _by_layer(path: str) -> tuple[str, list[int]]:
    return _NUMBER.sub("", path), list(map(int, _NUMBER.findall(path)))


def _iterative_process(
    program: Program, usual_rate: float, rates: Mapping[str, float]
) -> tff.templates.IterativeProcess:
    """Builds the process. `rates` maps keys of the server's state to multiples of the rate."""
    parts = build_round(program)
    state_type, _ = parts.train.type_signature.parameter

    def with_rate(state: Tree, rate: tf.Tensor) -> Tree:
        own = state["algorithm"]
        return {**state, "algorithm": {**own, **{n: rate * rates[n] for n in rates if n in own}}}

    set_rate = _local(with_rate, state_type.member, tff.TensorType(np.float32))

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
        rate = tff.federated_mean(clients["data"]["learning_rate"])  # For a server that steps.
        state = tff.federated_map(set_rate, (state, rate))
        results = parts.train(state, clients)
        state, metrics = parts.combine(state, results)
        return state, results["state"], metrics

    keep_in_process(init_server, parts.train)
    convert_clients(next_round, functools.partial(as_tensors, program, usual_rate))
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
    """Wraps a function as a TFF computation with sorted results, as TFF's types are ordered."""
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

"""Runs our TFF computations in this process, since TFF's runtime opens a port to the world."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow_federated as tff

from lct_tf.errors import InputError
from tff_pipelines.graphs import graph_of, paths

blocks, Struct = tff.framework, tff.structure.Struct


def keep_in_process(*computations: tff.Computation) -> None:
    """Makes whatever calls these computations run in this process. Others are not affected."""
    for computation in computations:
        _default_context().own_graphs.update(_graph_hashes(computation.to_building_block()))


def convert_clients(next_round: tff.Computation, convert: Callable[[Any, Any], Any]) -> None:
    """Registers `convert(state, clients)` to convert the clients that are passed to a round."""
    _default_context().converters[next_round] = convert


def _default_context() -> "_InProcessContext":
    context = tff.framework.get_context_stack()._stack[0]  # TFF has no getter for the default.
    if not isinstance(context, _InProcessContext):
        tff.framework.set_default_context(context := _InProcessContext(context))
    return context


class _InProcessContext(tff.framework.SyncContext):
    def __init__(self, former: Any) -> None:
        self._former = former
        self.own_graphs: set[int] = set()
        self.converters: dict[tff.Computation, Callable[[Any, Any], Any]] = {}

    def invoke(self, comp: tff.Computation, arg: Any) -> Any:
        block, hashes = _lowered(comp)
        if not hashes & self.own_graphs:
            return self._former.invoke(comp, arg)
        if convert := self.converters.get(comp):
            arg = [arg[0], convert(*arg)]
        if (parameter := comp.type_signature.parameter) is not None:
            arg = tff.tensorflow.transform_args(list(arg) if isinstance(arg, Struct) else arg)
            # The round trip checks types and shapes as TFF does, and turns containers into Structs.
            arg, _ = tff.framework.deserialize_value(*tff.framework.serialize_value(arg, parameter))
        counts = {len(each) for each in _leaves(arg) if isinstance(each, list)}
        if len(counts) > 1:
            raise InputError(f"The arguments are for different numbers of clients: {counts}.")
        result = _evaluate(block, {}, max(counts, default=0))(arg)
        return tff.types.type_to_py_container(result, comp.type_signature.result)


@functools.lru_cache(maxsize=16)
def _lowered(computation: tff.Computation) -> tuple[Any, set[int]]:
    """Lowers sums and means to `federated_aggregate`. Also returns the graphs' hashes."""
    block = computation.to_building_block()
    return tff.tensorflow.replace_intrinsics_with_bodies(block)[0], set(_graph_hashes(block))


def _graph_hashes(block: Any) -> Iterator[int]:
    if isinstance(block, blocks.CompiledComputation):
        yield hash(block.proto.tensorflow.graph_def.value)
    for child in block.children():
        yield from _graph_hashes(child)


def _evaluate(block: Any, scope: dict[str, Any], clients: int) -> Any:
    """Interprets a TFF building block. A value that differs among the clients is a list."""
    value_of = functools.partial(_evaluate, scope=scope, clients=clients)
    match block:
        case blocks.Reference():
            return scope[block.name]
        case blocks.Literal():
            return block.value
        case blocks.Selection():
            return value_of(block.source)[block.as_index()]
        case blocks.Struct():
            return Struct([(None, value_of(each)) for each in block.children()])
        case blocks.Lambda():
            return lambda arg: value_of(block.result, scope=scope | {block.parameter_name: arg})
        case blocks.Call():
            argument = None if block.argument is None else value_of(block.argument)
            return value_of(block.function)(argument)
        case blocks.Block():
            for name, local in block.locals:
                scope = scope | {name: value_of(local, scope=scope)}
            return value_of(block.result, scope=scope)
        case blocks.CompiledComputation() if not _has_datasets(block):
            return _tensorflow_function(block)
        case blocks.Intrinsic() if block.uri in _INTRINSICS:
            return functools.partial(_INTRINSICS[block.uri], clients=clients)
    raise InputError(
        f"A computation that calls this process cannot use {block}, of the type "
        f"{block.type_signature}. It can map, broadcast and aggregate tensors."
    )


def _has_datasets(block: Any) -> bool:
    return tff.types.contains(block.type_signature, lambda t: isinstance(t, tff.SequenceType))


@functools.lru_cache(maxsize=64)  # A graph is loaded once for all clients and rounds.
def _tensorflow_function(block: Any) -> Callable[[Any], Any]:
    parameter, result = block.type_signature.parameter, block.type_signature.result
    inputs = [] if parameter is None else paths(parameter)
    run = graph_of(blocks.ConcreteComputation.from_building_block(block), inputs).loaded()

    def call(arg: Any) -> Any:
        outputs = run(dict(zip(inputs, _leaves(arg), strict=True))).values()
        return tff.structure.pack_sequence_as(result, [each[()] for each in outputs])

    return call


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Struct):
        return [leaf for member in value for leaf in _leaves(member)]
    return [] if value is None else [value]


def _at_clients(value: Any, clients: int) -> list[Any]:
    if isinstance(value, Struct):
        members = [_at_clients(member, clients) for member in value]
        return [Struct([(None, each[n]) for each in members]) for n in range(clients)]
    return value if isinstance(value, list) else [value] * clients


def _aggregate(arg: Any, clients: int) -> Any:
    values, total, accumulate, _, report = arg  # One total needs no merging.
    for value in _at_clients(values, clients):
        total = accumulate(Struct([(None, total), (None, value)]))
    return report(total)


_INTRINSICS: dict[str, Callable[..., Any]] = {
    "federated_aggregate": _aggregate,
    "federated_apply": lambda arg, clients: arg[0](arg[1]),
    "federated_broadcast": lambda value, clients: value,
    "federated_eval_at_clients": lambda function, clients: [function(None) for _ in range(clients)],
    "federated_eval_at_server": lambda function, clients: function(None),
    "federated_map": lambda arg, clients: list(map(arg[0], _at_clients(arg[1], clients))),
    "federated_map_all_equal": lambda arg, clients: arg[0](arg[1]),
    "federated_value_at_clients": lambda value, clients: value,
    "federated_value_at_server": lambda value, clients: value,
    "federated_zip_at_clients": _at_clients,
    "federated_zip_at_server": lambda value, clients: value,
}

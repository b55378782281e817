"""The tff engine: TFF's own compiler takes the process apart into a round plan."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from lct_tf.federated.graph import Graph
from lct_tf.federated.plan import MapReducePlan, RoundPlan
from lct_tf.federated.program import Program
from lct_tf.settings import AggregationSettings
from tff_pipelines.aggregators import can_aggregate
from tff_pipelines.process import Round, build_round

mapreduce = tff.backends.mapreduce


class _NoRuntime(tff.framework.SyncContext):
    """TFF's runtime opens a port to the world, so a stray call must fail instead of starting it."""

    def invoke(self, comp: Any, arg: Any) -> Any:
        raise RuntimeError("A TFF computation was called while compiling a round plan.")


def compile_plan(program: Program) -> RoundPlan:
    """Where `tff.aggregators` cannot do what is asked, TFF's plan leaves that part to ours."""
    is_expressible = can_aggregate(program.aggregation, bool(program.algorithm.expand))
    plain = dataclasses.replace(program, aggregation=AggregationSettings())
    with tff.framework.get_context_stack().install(_NoRuntime()):
        parts = build_round(program if is_expressible else plain)
        plan = _training_plan(program, parts)
        return _with_map_reduce(plan, parts) if is_expressible else plan


# The compiler keeps the order of tensors but not always their names, so those come from the
# process. What passes only from one piece to the next is known by position.
def _training_plan(program: Program, parts: Round) -> RoundPlan:
    form = mapreduce.get_broadcast_form_for_computation(parts.train)
    state_type, client_type = (each.member for each in parts.train.type_signature.parameter)
    result_type = parts.train.type_signature.result.member
    client = _paths(client_type["data"], "data") + _paths(client_type["state"], "client_state")
    context = _positions(form.compute_server_context, "context")
    return program.plan(
        _graph(form.compute_server_context, _paths(state_type, "state")),
        _graph(form.client_processing, context + client, _paths(result_type)),
        _specs(result_type),
    )


def _with_map_reduce(plan: RoundPlan, parts: Round) -> MapReducePlan:
    second = mapreduce.get_map_reduce_form_for_computation(parts.combine)
    init_aggregators = mapreduce.get_state_initialization_computation(parts.init_aggregators)
    state_type, result_type = (each.member for each in parts.combine.type_signature.parameter)
    state, metrics = _paths(state_type, "state"), _paths(result_type["metrics"], "metrics")
    sent = _positions(second.work)
    plain = sent[: len(_paths(second.work.type_signature.result[0]))]
    secure = [f"secure/{position}" for position in sent[len(plain) :]]
    aggregate = _positions(second.report, "aggregate")
    update = _graph(second.update, state + aggregate + secure, state + metrics)
    return MapReducePlan(
        **vars(dataclasses.replace(plan, update=update)),
        init_aggregators=_graph(init_aggregators, [], _paths(state_type["aggregators"])),
        prepare=_graph(second.prepare, state),
        encode=_graph(
            second.work,
            _paths(result_type, "result") + _positions(second.prepare, "parameters"),
            plain + secure,
        ),
        zero=_graph(second.zero, []),
        accumulate=_graph(
            second.accumulate, _positions(second.zero, "total") + [f"encoded/{n}" for n in plain]
        ),
        report=_graph(second.report, _positions(second.zero, "total")),
    )


def _specs(type_spec: tff.Type) -> Any:
    if isinstance(type_spec, tff.StructType):
        return {name: _specs(member) for name, member in tff.structure.to_elements(type_spec)}
    return tf.TensorSpec(type_spec.shape, type_spec.dtype)


def _graph(piece: tff.Computation, inputs: list[str], outputs: list[str] | None = None) -> Graph:
    serialized = tff.framework.serialize_computation(piece).tensorflow
    return Graph(
        definition=serialized.graph_def.value,
        inputs=dict(zip(inputs, _tensor_names(serialized.parameter), strict=True)),
        outputs=dict(
            zip(outputs or _positions(piece), _tensor_names(serialized.result), strict=True)
        ),
        initializer=serialized.initialize_op,
    )


def _paths(type_spec: tff.Type, *prefix: str) -> list[str]:
    if not isinstance(type_spec, tff.StructType):
        return ["/".join(prefix)]
    return [
        path
        for position, (name, member) in enumerate(tff.structure.to_elements(type_spec))
        for path in _paths(member, *prefix, name or str(position))
    ]


def _positions(producer: tff.Computation, *prefix: str) -> list[str]:
    count = len(_paths(producer.type_signature.result))
    return ["/".join([*prefix, str(position)]) for position in range(count)]


def _tensor_names(binding: Any) -> Iterator[str]:
    if binding.HasField("tensor"):
        yield binding.tensor.tensor_name
    for element in binding.struct.element:
        yield from _tensor_names(element)

"""Implements the tff engine, in which TFF's compiler splits the process into a round plan."""

import dataclasses
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from lct_tf.federated.plan import MapReducePlan, RoundPlan
from lct_tf.federated.program import Program
from lct_tf.settings import AggregationSettings
from tff_pipelines.aggregators import can_aggregate
from tff_pipelines.graphs import graph_of, paths, positions
from tff_pipelines.process import Round, build_round

mapreduce = tff.backends.mapreduce


class _NoRuntime(tff.framework.SyncContext):
    """Fails any call to a computation, which would start TFF's runtime and open a public port."""

    def invoke(self, comp: Any, arg: Any) -> Any:
        raise RuntimeError("A TFF computation was called while compiling a round plan.")


def compile_plan(program: Program) -> RoundPlan:
    """Compiles a plan with TFF. Our aggregators take over where `tff.aggregators` cannot."""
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
    client = paths(client_type["data"], "data") + paths(client_type["state"], "client_state")
    context = positions(form.compute_server_context, "context")
    return program.plan(
        graph_of(form.compute_server_context, paths(state_type, "state")),
        graph_of(form.client_processing, context + client, paths(result_type)),
        _specs(result_type),
    )


def _with_map_reduce(plan: RoundPlan, parts: Round) -> MapReducePlan:
    second = mapreduce.get_map_reduce_form_for_computation(parts.combine)
    init_aggregators = mapreduce.get_state_initialization_computation(parts.init_aggregators)
    state_type, result_type = (each.member for each in parts.combine.type_signature.parameter)
    state, metrics = paths(state_type, "state"), paths(result_type["metrics"], "metrics")
    sent = positions(second.work)
    plain = sent[: len(paths(second.work.type_signature.result[0]))]
    secure = [f"secure/{position}" for position in sent[len(plain) :]]
    aggregate = positions(second.report, "aggregate")
    update = graph_of(second.update, state + aggregate + secure, state + metrics)
    return MapReducePlan(
        **vars(dataclasses.replace(plan, update=update)),
        init_aggregators=graph_of(init_aggregators, [], paths(state_type["aggregators"])),
        prepare=graph_of(second.prepare, state),
        encode=graph_of(
            second.work,
            paths(result_type, "result") + positions(second.prepare, "parameters"),
            plain + secure,
        ),
        zero=graph_of(second.zero, []),
        accumulate=graph_of(
            second.accumulate, positions(second.zero, "total") + [f"encoded/{n}" for n in plain]
        ),
        report=graph_of(second.report, positions(second.zero, "total")),
    )


def _specs(type_spec: tff.Type) -> Any:
    if isinstance(type_spec, tff.StructType):
        return {name: _specs(member) for name, member in tff.structure.to_elements(type_spec)}
    return tf.TensorSpec(type_spec.shape, type_spec.dtype)

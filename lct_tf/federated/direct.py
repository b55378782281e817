"""Implements the direct engine, which traces a round plan from the algorithm without TFF."""

from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.program import Program
from lct_tf.graph import trace


def compile_plan(program: Program) -> RoundPlan:
    broadcast, context = trace(
        lambda state: program.algorithm.broadcast(state["algorithm"]), state=program.init_server[1]
    )
    train, result = trace(
        program.train_client,
        context=context,
        client_state=program.init_client[1],
        data=program.data_specs,
    )
    return program.plan(broadcast, train, result)

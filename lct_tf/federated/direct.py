"""The direct engine: a round plan straight from the algorithm, without TFF."""

import tensorflow as tf

from lct_tf.federated.algorithm import Reduction
from lct_tf.federated.graph import trace
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.program import Program
from lct_tf.trees import Tree

_map = tf.nest.map_structure


def compile_plan(program: Program) -> RoundPlan:
    algorithm = program.algorithm

    def scale_means(message: Tree, factor: tf.Tensor) -> Tree:
        return {
            key: _map(lambda tensor: tensor * factor, message[key])
            if reduction is Reduction.MEAN
            else message[key]
            for key, reduction in algorithm.reductions.items()
        }

    def encode_result(result: Tree) -> Tree:
        message = scale_means(result["message"], result["weight"])
        return {"message": message, "weight": result["weight"], "metrics": result["metrics"]}

    def report_total(total: Tree) -> Tree:
        message = scale_means(total["message"], tf.math.reciprocal_no_nan(total["weight"]))
        return {"message": message, "metrics": total["metrics"]}

    def update_server(state: Tree, aggregate: Tree) -> Tree:
        updated = algorithm.server_update(state["algorithm"], aggregate["message"])
        tf.nest.assert_same_structure(updated, state["algorithm"], check_types=False)
        return {"state": {"algorithm": updated}, "metrics": aggregate["metrics"]}

    init_server, algorithm_state = trace(algorithm.init_server, weights=program.weight_specs)
    init_client, client_state = program.init_client
    state = {"algorithm": algorithm_state}
    broadcast, context = trace(lambda state: algorithm.broadcast(state["algorithm"]), state=state)
    train, result = trace(
        program.train_client, context=context, client_state=client_state, data=program.data_specs
    )
    encode, sent = trace(encode_result, result=result)
    zero, total = trace(lambda: _map(lambda spec: tf.zeros(spec.shape, spec.dtype), sent))
    accumulate, _ = trace(
        lambda total, update: _map(tf.add, total, update), total=total, update=sent
    )
    report, aggregate = trace(report_total, total=total)
    update, _ = trace(update_server, state=state, aggregate=aggregate)
    nothing, _ = trace(dict)
    return RoundPlan(
        init_server=init_server,
        init_aggregators=nothing,
        init_client=init_client,
        broadcast=broadcast,
        prepare=nothing,
        train=train,
        encode=encode,
        zero=zero,
        accumulate=accumulate,
        report=report,
        update=update,
        traits=program.traits,
    )

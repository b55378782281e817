"""Rewrites a traced function's graph, operation by operation, replacing some of them.

Export and quantization-aware training change any model this way, with no help from its layers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

# Takes the old operation and its new inputs, and gives the new output or outputs.
Rule = Callable[..., Any]

_VARIABLE_RULES: dict[str, Rule] = {
    "ReadVariableOp": lambda op, variable: variable.read_value(),
    "AssignVariableOp": lambda op, variable, value: variable.assign(value),
    "AssignAddVariableOp": lambda op, variable, value: variable.assign(
        variable.read_value() + value
    ),
    "AssignSubVariableOp": lambda op, variable, value: variable.assign(
        variable.read_value() - value
    ),
    # Marks a custom gradient, which belongs to the old graph.
    "IdentityN": lambda op, *inputs: inputs,
    "NoOp": lambda op: (),
}


class Cell:
    """Stands in for a variable where a graph must have none."""

    def __init__(self, value: tf.Tensor) -> None:
        self._value = value

    def read_value(self) -> tf.Tensor:
        return self._value

    def assign(self, value: tf.Tensor) -> None:
        self._value = value


def replay(
    traced: Any,
    inputs: Sequence[tf.Tensor],
    rules: Mapping[str, Rule],
    stand_in: Callable[[tf.Variable], Cell | tf.Variable] = lambda variable: variable,
) -> list[tf.Tensor]:
    """Rebuilds the concrete function `traced` in the current graph, and returns its outputs."""
    graph, rules = traced.graph, _VARIABLE_RULES | dict(rules)
    variables = {id(variable.handle): stand_in(variable) for variable in graph.variables}
    captured = [variables.get(id(outer), outer) for outer in traced.captured_inputs]
    values = {old.name: new for old, new in zip(graph.inputs, [*inputs, *captured], strict=True)}
    for op in graph.get_operations():
        if op.type != "Placeholder":
            made = rules.get(op.type, copied)(op, *(values[each.name] for each in op.inputs))
            made = made if isinstance(made, list | tuple) else [made]
            values.update(zip((each.name for each in op.outputs), made, strict=False))
    return [values[each.name] for each in graph.outputs]


def copied(op: tf.Operation, *inputs: tf.Tensor) -> list[tf.Tensor]:
    graph = tf.compat.v1.get_default_graph()
    attributes = dict(op.node_def.attr)
    if not all(map(tf.is_tensor, inputs)) or any(a.HasField("func") for a in attributes.values()):
        raise NotImplementedError(op.type)
    dtypes = [each.dtype for each in op.outputs]
    # The public `create_op` warns of an argument that it passes itself.
    copy = graph._create_op_internal(op.type, inputs, dtypes, None, op.name, attributes)
    return list(copy.outputs)

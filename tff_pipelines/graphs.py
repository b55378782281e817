"""Converts TFF's TensorFlow computations to graphs that run without TFF."""

from collections.abc import Iterator
from typing import Any

import tensorflow_federated as tff

from lct_tf.graph import Graph


def graph_of(piece: tff.Computation, inputs: list[str], outputs: list[str] | None = None) -> Graph:
    """Converts a computation to a `Graph`. Outputs without given names are numbered."""
    serialized = tff.framework.serialize_computation(piece).tensorflow
    return Graph(
        definition=serialized.graph_def.value,
        inputs=dict(zip(inputs, _tensor_names(serialized.parameter), strict=True)),
        outputs=dict(
            zip(outputs or positions(piece), _tensor_names(serialized.result), strict=True)
        ),
        initializer=serialized.initialize_op,
    )


def paths(type_spec: tff.Type, *prefix: str) -> list[str]:
    if not isinstance(type_spec, tff.StructType):
        return ["/".join(prefix)]
    return [
        path
        for position, (name, member) in enumerate(tff.structure.to_elements(type_spec))
        for path in paths(member, *prefix, name or str(position))
    ]


def positions(producer: tff.Computation, *prefix: str) -> list[str]:
    count = len(paths(producer.type_signature.result))
    return ["/".join([*prefix, str(position)]) for position in range(count)]


def _tensor_names(binding: Any) -> Iterator[str]:
    if binding.HasField("tensor"):
        yield binding.tensor.tensor_name
    for element in binding.struct.element:
        yield from _tensor_names(element)

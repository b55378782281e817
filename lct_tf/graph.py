"""Stores a TensorFlow function as plain data, which a process can run without its source."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lct_tf import quiet, trees
from lct_tf.trees import Arrays, Tree


@dataclasses.dataclass(frozen=True)
class Graph:
    definition: bytes  # A GraphDef.
    inputs: dict[str, str]  # From "argument/path" to a tensor's name.
    outputs: dict[str, str]
    initializer: str  # An operation to run before each call, or "".

    def __call__(self, **arguments: Tree) -> Arrays:
        return self.loaded()(trees.flatten(arguments))

    def loaded(self) -> Callable[[Arrays], Arrays]:
        """Optimises the graph for this process, once. An early call keeps that out of timings."""
        return self._run

    @functools.cached_property
    def _run(self) -> Callable[[Arrays], Arrays]:
        if not self.outputs:
            return lambda values: {}
        quiet.import_tensorflow()
        import tensorflow as tf
        from tensorflow.core.protobuf.config_pb2 import CallableOptions

        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(self.definition), name="")
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        session = tf.compat.v1.Session(graph=graph, config=config)
        dtypes = [graph.get_tensor_by_name(n).dtype.as_numpy_dtype for n in self.inputs.values()]
        # Unlike `run`, this does no work in Python for each of a model's hundred tensors.
        call = session._make_callable_from_options(
            CallableOptions(feed=self.inputs.values(), fetch=self.outputs.values())
        )

        def run(values: Arrays) -> Arrays:
            if self.initializer:
                session.run(self.initializer)
            feeds = map(np.asarray, (values[path] for path in self.inputs), dtypes)
            return dict(zip(self.outputs, map(_storable, call(*feeds)), strict=True))

        return run

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, dataclasses.astuple(self)  # The session stays behind.


def trace(function: Callable[..., Tree], **specs: Tree) -> tuple[Graph, Tree]:
    """Traces `function` on keyword arguments of these specs. Also returns its result's specs."""
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        arguments = tf.nest.map_structure(
            lambda spec: tf.compat.v1.placeholder(spec.dtype, spec.shape), specs
        )
        # A tensor that is fed cannot also be fetched, hence the identity.
        result = tf.nest.map_structure(tf.identity, function(**arguments))
        variables = tf.compat.v1.global_variables()
        initializer = tf.compat.v1.variables_initializer(variables).name if variables else ""
    definition = graph.as_graph_def().SerializeToString()
    result_specs = tf.nest.map_structure(lambda t: tf.TensorSpec(t.shape, t.dtype), result)
    return Graph(definition, _names(arguments), _names(result), initializer), result_specs


def _storable(value: Any) -> np.ndarray:
    """Converts a result to an array that needs no pickle. TFF's privacy state has strings."""
    array = np.asarray(value)
    return array.astype(bytes) if array.dtype == object else array


def _names(tensors: Tree) -> dict[str, str]:
    return {path: tensor.name for path, tensor in trees.flatten(tensors).items()}

"""A script is a task as a phone gets it: calls of TFLite files. See docs/phone-protocol.md."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import ArrayLike

from lct_tf import quiet
from lct_tf.data.pixels import to_rgb
from lct_tf.trees import Arrays

Json = dict[str, Any]
Shapes = Mapping[str, tuple[int, ...]]
# Takes the numbers of classes and features, and returns named functions with their input shapes.
TaskSignatures = Callable[[int, int], Mapping[str, tuple[Callable[..., Any], Shapes]]]


class Script(NamedTuple):
    calls: list[Json]
    sends: Shapes  # The totals that make the answer, with their shapes.
    decode: Callable[[Arrays], Arrays]  # Turns those into what the task's own `run` would return.

    @property
    def answer_size(self) -> int:
        return sum(map(math.prod, self.sends.values()))

    def answer(self, vector: np.ndarray) -> Arrays:
        return self.decode(split(vector, self.sends))


def call(model: str, signature: str, adds: Sequence[str] = (), **inputs: Json) -> Json:
    return {"model": model, "signature": signature, "inputs": inputs, "adds": list(adds)}


def rows(*positions: int) -> Json:
    return {"rows": list(map(int, positions))}


def numbers(values: ArrayLike) -> Json:
    return {"numbers": np.ravel(values).tolist()}


def outputs(*names: str) -> dict[str, Json]:
    """Passes earlier outputs on to the inputs of the same names."""
    return {name: {"output": name} for name in names}


def one_image(classes: int, features: int) -> dict[str, tuple[int, ...]]:
    """Gives the shapes of the inputs that `PhoneRequest.on_features` passes."""
    return {"features": (1, features), "logits": (1, classes), "label": (1,)}


def split(vector: np.ndarray, shapes: Shapes) -> Arrays:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


class Performer:
    """Runs scripts in LiteRT for Python, as the page and the Kotlin library do in theirs."""

    def __init__(self) -> None:
        self._signatures: dict[str, dict[str, Any]] = {}

    def perform(
        self,
        calls: Iterable[Json],
        sends: Iterable[str],
        images: np.ndarray,
        fetch: Callable[[str], bytes],
    ) -> np.ndarray:
        latest: Arrays = {}
        totals: Arrays = {}
        sources: dict[str, Callable[[Any], np.ndarray]] = {
            "rows": lambda positions: to_rgb(images[positions]),
            "numbers": lambda values: np.array(values, np.float32),
            "file": lambda name: np.frombuffer(fetch(name), "<f4"),
            "output": lambda name: latest[name],
        }
        for each in calls:
            signature, shapes = self._loaded(each["model"], fetch)[each["signature"]]
            inputs = {
                name: sources[kind](value).reshape(shapes[name])
                for name, source in each["inputs"].items()
                for kind, value in source.items()
            }
            latest |= signature(**inputs)
            totals |= {name: totals.get(name, 0) + latest[name] for name in each["adds"]}
        return np.concatenate([totals[name].ravel() for name in sends], dtype="<f4")

    def _loaded(self, model: str, fetch: Callable[[str], bytes]) -> dict[str, Any]:
        if model not in self._signatures:
            with quiet.muted_stderr():
                interpreter = Interpreter(model_content=fetch(model), num_threads=1)
                names = interpreter.get_signature_list()
                runners = {name: interpreter.get_signature_runner(name) for name in names}
            self._signatures[model] = {
                name: (each, {key: d["shape"] for key, d in each.get_input_details().items()})
                for name, each in runners.items()
            }
        return self._signatures[model]

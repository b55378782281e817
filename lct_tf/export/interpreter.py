"""Runs an exported model in LiteRT, the interpreter on phones. This needs no TensorFlow."""

from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from lct_tf import quiet
from lct_tf.data.pixels import to_rgb
from lct_tf.trees import Arrays

INFER, IMAGE, PROBABILITIES = "infer", "image", "probabilities"
DECISION, UNSURE = "decision", "unsure"
OUTPUTS = PROBABILITIES, DECISION, UNSURE  # In a file's order. It may lack the last two.
REASONS = "low confidence", "unfamiliar"  # The columns of `unsure`.
# Tests for unfamiliar pictures that need no training image: for blanks and noise, and for text.
PLAIN_TESTS = "flat", "page"
_MOST_PLAIN_SHARE, _MOST_PLAIN_IMAGES = 0.04, 2  # Their sum may fail a test; more turn it off.


class Answers(NamedTuple):
    """What a model says of some images, with a row for each."""

    probabilities: np.ndarray
    chosen: np.ndarray  # The class at the model's operating point.
    unsure: np.ndarray  # Whether each of `REASONS` holds.


def reasons_of(unsure: np.ndarray) -> list[str]:
    return [reason for reason, holds in zip(REASONS, unsure, strict=True) if holds]


def plain_tests(rule: Arrays) -> np.ndarray:
    """Returns 1 for each of `PLAIN_TESTS` that the rule applies, and else 0."""
    return np.array([f"plain_tests/{name}" in rule for name in PLAIN_TESTS], np.float32)


def passed_plain_tests(failures: np.ndarray, images: int) -> dict[str, int]:
    """Maps each plain test that nearly all of a run's own images pass to the number that fail."""
    most = min(_MOST_PLAIN_IMAGES + _MOST_PLAIN_SHARE * images, images / 2)
    return {name: n for name, n in zip(PLAIN_TESTS, failures, strict=True) if n <= most}


def output_names(form: str, rule: Arrays) -> list[str]:
    """Lists a file's outputs. The integer and trainable forms cannot have `unsure`."""
    has_unsure = rule.get("min_confidence") or rule.get("unfamiliar_share")
    has = {DECISION: "shift" in rule, UNSURE: has_unsure and form not in ("integer", "trainable")}
    return [name for name in OUTPUTS if has.get(name, True)]


class PhoneModel:
    def __init__(self, content: bytes, uses_xnnpack: bool = True) -> None:
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        with quiet.muted_stderr():
            self._interpreter = Interpreter(
                model_content=content,
                num_threads=1,
                experimental_op_resolver_type=OpResolverType.AUTO if uses_xnnpack else kernels,
            )
            self._interpreter.allocate_tensors()
        self._signatures = {
            name: self._interpreter.get_signature_runner(name)
            for name in self._interpreter.get_signature_list()
        }
        infer = self._signatures.get(INFER, self._interpreter)
        [self._input] = _listed(infer.get_input_details())
        details = infer.get_output_details()
        self._outputs = details if isinstance(details, dict) else {PROBABILITIES: details[0]}
        if len(self._signatures) == 1:  # A live runner forbids the quicker plain calls.
            self._signatures.clear()

    @property
    def image_size(self) -> tuple[int, int]:
        _, height, width, _ = self._input["shape"]
        return int(height), int(width)

    @property
    def classes(self) -> int:
        return int(self._outputs[PROBABILITIES]["shape"][-1])

    @property
    def output_names(self) -> list[str]:
        return [name for name in OUTPUTS if name in self._outputs]

    @property
    def takes_plain_pixels(self) -> bool:
        """Says whether an app can pass a bitmap's RGB bytes unchanged."""
        scale, zero_point = self._input["quantization"]
        is_rgb = self._input["dtype"] == np.uint8 and self._input["shape"].tolist()[::3] == [1, 3]
        return bool(is_rgb and abs((scale or 1) - 1) < 1e-6 and zero_point == 0)

    @property
    def is_quantized(self) -> bool:
        return any(each["dtype"] == np.int8 for each in self._interpreter.get_tensor_details())

    @property
    def quantized_layers(self) -> int:
        """Counts the convolutions and dense layers that compute in int8."""
        types = {each["index"]: each["dtype"] for each in self._interpreter.get_tensor_details()}
        return sum(
            op["op_name"].endswith(("CONV_2D", "FULLY_CONNECTED"))
            and types[op["outputs"][0]] == np.int8
            for op in self._interpreter._get_ops_details()
        )

    @property
    def xnnpack_partitions(self) -> int | None:
        """Counts the subgraphs that are delegated to XNNPACK's fast kernels."""
        if self._signatures:  # LiteRT lists the operators of the first one only.
            return None
        return sum(op["op_name"] == "DELEGATE" for op in self._interpreter._get_ops_details())

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        return self.answers(images).probabilities

    def answers(self, images: np.ndarray) -> Answers:
        widths = {name: each["shape"][-1] for name, each in self._outputs.items()}
        found = {name: np.empty((len(images), width), np.float32) for name, width in widths.items()}
        for row, image in enumerate(images):
            for name, values in self.infer(to_rgb(image)[None]).items():
                found[name][row] = values[0]
        for name, details in self._outputs.items():
            scale, zero_point = details["quantization"]
            found[name] = (found[name] - zero_point) * np.float32(scale or 1)
        chosen = found.get(DECISION, found[PROBABILITIES]).argmax(axis=1)
        unsure = found.get(UNSURE, np.zeros((len(images), len(REASONS)))) > 0.5
        return Answers(found[PROBABILITIES], chosen, unsure)

    def infer(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        if self._signatures:
            return self.call(INFER, **{IMAGE: rgb})
        self._interpreter.set_tensor(self._input["index"], rgb)
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(d["index"]) for name, d in self._outputs.items()}

    def call(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs a signature of a trainable model."""
        return self._signatures[signature](**inputs)


def _listed(details: Any) -> list[dict[str, Any]]:
    return list(details.values()) if isinstance(details, dict) else details

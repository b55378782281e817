"""Runs an exported model in LiteRT, the interpreter on phones. This needs no TensorFlow."""

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from lct_tf import quiet
from lct_tf.data.pixels import to_rgb

INFER, IMAGE, PROBABILITIES = "infer", "image", "probabilities"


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
        [self._output] = _listed(infer.get_output_details())
        if len(self._signatures) == 1:  # A runner in being forbids the quicker plain calls.
            self._signatures.clear()

    @property
    def image_size(self) -> tuple[int, int]:
        _, height, width, _ = self._input["shape"]
        return int(height), int(width)

    @property
    def classes(self) -> int:
        return int(self._output["shape"][-1])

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
    def xnnpack_partitions(self) -> int | None:
        """Counts the subgraphs that are delegated to XNNPACK's fast kernels."""
        if self._signatures:  # LiteRT lists the operators of the first one only.
            return None
        return sum(op["op_name"] == "DELEGATE" for op in self._interpreter._get_ops_details())

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(images), self.classes), np.float32)
        for row, image in enumerate(images):
            outputs[row] = self.infer(to_rgb(image)[None])[0]
        scale, zero_point = self._output["quantization"]
        return (outputs - zero_point) * np.float32(scale or 1)

    def infer(self, rgb: np.ndarray) -> np.ndarray:
        if self._signatures:
            return self.call(INFER, **{IMAGE: rgb})[PROBABILITIES]
        self._interpreter.set_tensor(self._input["index"], rgb)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"])

    def call(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs a signature of a trainable model."""
        return self._signatures[signature](**inputs)


def _listed(details: Any) -> list[dict[str, Any]]:
    return list(details.values()) if isinstance(details, dict) else details

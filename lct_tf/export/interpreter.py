"""An exported model in LiteRT, the interpreter that phones run. This needs no TensorFlow."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from lct_tf import quiet
from lct_tf.data.pixels import to_rgb


class PhoneModel:
    def __init__(self, content: bytes) -> None:
        with quiet.muted_stderr():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        [self._input] = self._interpreter.get_input_details()
        [self._output] = self._interpreter.get_output_details()

    @property
    def image_size(self) -> tuple[int, int]:
        _, height, width, _ = self._input["shape"]
        return int(height), int(width)

    @property
    def classes(self) -> int:
        return int(self._output["shape"][-1])

    @property
    def takes_plain_pixels(self) -> bool:
        """Whether an app can pass a bitmap's RGB bytes as they are."""
        scale, zero_point = self._input["quantization"]
        is_rgb = self._input["dtype"] == np.uint8 and self._input["shape"].tolist()[::3] == [1, 3]
        return bool(is_rgb and abs(scale - 1) < 1e-6 and zero_point == 0)

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(images), self.classes), np.float32)
        for row, image in enumerate(images):
            self._interpreter.set_tensor(self._input["index"], to_rgb(image)[None])
            self._interpreter.invoke()
            outputs[row] = self._interpreter.get_tensor(self._output["index"])[0]
        return outputs

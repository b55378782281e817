"""Checks exported models against their golden answers. It needs only NumPy and LiteRT.

qemu-aarch64 -L ROOT ROOT/usr/bin/python3.11 benchmarks/golden.py RUN/model_*.tflite
"""

import json
import platform
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def matches(model: Path) -> bool:
    golden = json.loads(model.with_suffix(".golden.json").read_text())
    infer = Interpreter(str(model), num_threads=1).get_signature_runner("infer")
    shape, gaps = infer.get_input_details()["image"]["shape"], []
    for case in golden["cases"]:
        image = np.frombuffer(bytes.fromhex(case["input"]), np.uint8).reshape(shape)
        [output] = infer(image=image)["probabilities"]
        probabilities = output / (256 if output.dtype == np.uint8 else 1)
        gaps.append((np.abs(probabilities - case["probabilities"]).max(), case["tolerance"]))
    gap, tolerance = max(gaps, key=lambda pair: pair[0] / pair[1])
    print(f"{model} on {platform.machine()}: at worst off by {gap:.2g} of {tolerance} allowed")
    return all(gap <= tolerance for gap, tolerance in gaps)


if __name__ == "__main__":
    outcomes = [matches(Path(path)) for path in sys.argv[1:]]
    sys.exit(not outcomes or not all(outcomes))

"""Counts every built-in model again, and rewrites the table that `lct models` prints.

Run `python -m benchmarks.model_costs` after adding or changing a model.
"""

import lct_tf
from lct_tf.models.cost import count_macs, count_parameters
from lct_tf.models.registry import COSTS_FILE, MODELS


def main() -> None:
    lines = ["name,parameters,macs"]
    for name in MODELS:
        model = lct_tf.build_model(name)
        lines.append(f"{name},{count_parameters(model)},{count_macs(model)}")
    COSTS_FILE.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()

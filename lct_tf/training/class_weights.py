"""How much an example of each class counts in the loss."""

import math

import numpy as np

from lct_tf.errors import InputError


def resolve_class_weights(text: str | None, class_counts: np.ndarray) -> str | None:
    """`--class_weights` as one number a class. `balanced` needs only the clients' summed counts."""
    if text is None:
        return None
    if text == "balanced":
        present = np.count_nonzero(class_counts)
        return ",".join(f"{class_counts.sum() / present / max(n, 1):.6g}" for n in class_counts)
    weights = parse_class_weights(text)
    if len(weights) != len(class_counts):
        raise InputError(
            f"--class_weights has {len(weights)} numbers for {len(class_counts)} classes."
        )
    return text


def parse_class_weights(text: str) -> list[float]:
    try:
        weights = [float(part) for part in text.split(",")]
    except ValueError:
        weights = []
    if not any(weights) or not all(0 <= weight < math.inf for weight in weights):
        raise InputError(f"--class_weights must be balanced, or numbers such as 3,1; not {text!r}.")
    return weights

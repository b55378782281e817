"""Whether an exported model is fit to ship, judged against the float model on the same images."""

import numpy as np

from lct_tf.errors import RunError

_NOISE = 2  # On a tiny test set, this many changed answers prove nothing.


def check_answers(
    form: str, float_answers: np.ndarray, answers: np.ndarray, labels: np.ndarray, max_drop: float
) -> None:
    float_hits, hits = np.sum(float_answers == labels), np.sum(answers == labels)
    figures = f"{hits / len(labels):.2%} against {float_hits / len(labels):.2%} in float"
    if is_collapsed(answers) and np.sum(float_answers != answers) > max(
        _NOISE, max_drop * len(labels)
    ):
        problem = f"has collapsed: it gives one class for every test image ({figures})"
    elif float_hits - hits > max(_NOISE, max_drop * len(labels)):
        problem = f"is much worse than the float model: {figures}"
    else:
        return
    raise RunError(
        f"The {form} model {problem}. It was not written, and the checkpoints are intact. "
        "Try another --calibration, train for longer, or accept the loss with a higher "
        "--max_int8_drop."
    )


def is_collapsed(answers: np.ndarray) -> bool:
    return len(answers) > 1 and bool(np.all(answers == answers[0]))

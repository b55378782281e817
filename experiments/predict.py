"""Label image files, or folders of them, with an exported model."""

from collections.abc import Iterator
from typing import Any

from lct_tf.settings import PREDICT_OPTIONS

from .command import Command, path_flag
from .text import table


def predict(*images: str, **flags: Any) -> Iterator[dict[str, Any]]:
    from lct_tf.api.prediction import predictions

    return predictions(images=images, **flags)


def describe(predictions: Iterator[dict[str, Any]]) -> str:
    rows, doubts = [], []
    for each in predictions:
        rows.append((each["file"], each["label"], f"{each['confidence']:.1%}"))
        doubts.append(f"  unsure: {', '.join(each['unsure'])}" * bool(each["unsure"]))
    return "\n".join(map(str.__add__, table(rows).split("\n"), doubts))


COMMAND = Command(
    "predict",
    __doc__,
    [path_flag("model_file", "Model", "A .tflite file of a run."), *PREDICT_OPTIONS],
    required="model_file",
    operands="IMAGE...",
    call=predict,
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()

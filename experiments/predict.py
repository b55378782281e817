"""Label image files with an exported model."""

import lct_tf
from lct_tf.settings import PREDICT_OPTIONS

from .command import Command, path_flag
from .text import table

COMMAND = Command(
    "predict",
    __doc__,
    [path_flag("model_file", "Model", "A .tflite file of a run."), *PREDICT_OPTIONS],
    required="model_file",
    operands="IMAGE...",
    call=lambda *images, **flags: lct_tf.predict(images=images, **flags),
    describe=lambda predictions: table(
        [(each["file"], each["label"], f"{each['confidence']:.1%}") for each in predictions]
    ),
)

if __name__ == "__main__":
    COMMAND.run()

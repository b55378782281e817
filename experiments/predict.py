"""Label image files with an exported model."""

import lct_tf

from .command import Command, path_flag
from .text import table

COMMAND = Command(
    "predict",
    __doc__,
    [path_flag("model_file", "Model", "A run's model_int8.tflite.")],
    required="model_file",
    operands="IMAGE",
    call=lambda *images, model_file: lct_tf.predict(model_file, images),
    describe=lambda predictions: table(
        [(each["file"], each["label"], f"{each['confidence']:.1%}") for each in predictions]
    ),
)

if __name__ == "__main__":
    COMMAND.run()

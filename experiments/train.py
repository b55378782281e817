"""Train on all images at once, export to int8 and report."""

import lct_tf
from lct_tf.settings import TRAIN_OPTIONS

from .command import Command
from .text import describe_result

COMMAND = Command(
    "train",
    __doc__,
    TRAIN_OPTIONS,
    call=lambda **flags: lct_tf.train(**flags),
    describe=describe_result,
    to_json=lambda result: result.to_json(),
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()

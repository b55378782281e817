"""Train on all images at once, export to int8 and report."""

import lct_tf
from lct_tf.settings import TRAIN_OPTIONS

from .command import Command
from .text import describe_result

_NOTES = """\
  lct train --dataset=digits --epochs=20 --out=runs/central"""

COMMAND = Command(
    "train",
    __doc__,
    TRAIN_OPTIONS,
    notes=_NOTES,
    operand_flag="dataset",
    common="dataset labels image_size model examples epochs learning_rate recipe keep seed out",
    call=lambda **flags: lct_tf.train(**flags),
    describe=describe_result,
    to_json=lambda result: result.to_json(),
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()

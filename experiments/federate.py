"""Partition a dataset, train by federated rounds, export to int8 and report."""

import lct_tf
from lct_tf.settings import FEDERATE_OPTIONS

from .command import Command
from .text import describe_result

_NOTES = """\
  lct federate --dataset=digits --clients=10 --beta=0.5 --out=runs/digits"""

COMMAND = Command(
    "federate",
    __doc__,
    FEDERATE_OPTIONS,
    notes=_NOTES,
    operand_flag="dataset",
    common="dataset labels partition clients beta model algorithm examples rounds recipe out",
    call=lambda **flags: lct_tf.federate(**flags),
    describe=describe_result,
    to_json=lambda result: result.to_json(),
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()

"""Export a run's model for the phone, and check it in LiteRT."""

import lct_tf
from lct_tf.settings import EXPORT_OPTIONS

from .command import Command, path_flag
from .text import describe_result

COMMAND = Command(
    "export",
    __doc__,
    [path_flag("run", "Run", "The run folder."), *EXPORT_OPTIONS],
    required="run",
    call=lambda **flags: lct_tf.export_run(**flags),
    describe=describe_result,
    to_json=lambda result: result.to_json(),
)

if __name__ == "__main__":
    COMMAND.run()

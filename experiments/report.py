"""Write report.html again for each run folder."""

import lct_tf

from .command import Command

COMMAND = Command(
    "report",
    __doc__,
    [],
    operands="DIR...",
    call=lambda *runs: [str(lct_tf.report_run(run)) for run in runs],
    describe="\n".join,
)

if __name__ == "__main__":
    COMMAND.run()

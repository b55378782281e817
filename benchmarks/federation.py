"""The product's rounds without its run folder, test evaluation and export."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lct_tf.api import machinery
from lct_tf.api.assembly import Run, assemble
from lct_tf.api.configuration import configure
from lct_tf.api.division import divide
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution

if TYPE_CHECKING:
    from lct_tf.federated.simulation import Simulation


@contextlib.contextmanager
def federation_of(**options: Any) -> Iterator["Simulation"]:
    (config, dataset), execution = configure(options), Execution.pick(options)
    partition = divide(dataset, config.settings).partition
    engine = machinery.choose_engine(execution.engine)
    with (
        tempfile.TemporaryDirectory() as scratch,
        machinery.running_workers(config, dataset, execution, trains=True) as runner,
    ):
        yield assemble(Run(RunFolder(scratch), config, dataset, partition, runner, engine))

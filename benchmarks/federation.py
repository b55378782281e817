"""The product's rounds without their evaluation, checkpoints and export."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any

from lct_tf.backends.simulated import Simulated, running_workers
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.federated.compilation import choose_engine
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution
from lct_tf.stages.run import Run
from lct_tf.stages.solve_head import solving_round
from lct_tf.stages.train import first_checkpoint, train_round


@contextlib.contextmanager
def run_of(**options: Any) -> Iterator[Run]:
    """Gives a run that is ready for its first round."""
    (config, dataset), execution = configure(options), Execution.pick(options)
    partition = divide(dataset, config.settings).partition
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_workers(config.settings, execution, trains=True) as runner,
    ):
        backend = Simulated(runner, folder := RunFolder(scratch), dataset, partition)
        run = Run(folder, config, backend, choose_engine(execution.engine))
        run.checkpoint = first_checkpoint(run)
        yield run


def play_round(run: Run) -> None:
    assert run.checkpoint
    step = train_round if run.has_training_left else solving_round
    run.checkpoint, _ = step(run, run.checkpoint, lambda share: None)

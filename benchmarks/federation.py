"""The product's rounds without its run folder, test evaluation and export."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lct_tf.api import machinery
from lct_tf.api.configuration import configure
from lct_tf.api.data import divide
from lct_tf.settings import Execution

if TYPE_CHECKING:
    from lct_tf.federated.rounds import Federation


@contextlib.contextmanager
def federation_of(**options: Any) -> Iterator["Federation"]:
    (config, dataset), execution = configure(options), Execution.pick(options)
    _, partition = divide(dataset, config.settings)
    plan = machinery.round_plan(machinery.choose_engine(execution.engine), config)
    with machinery.running_workers(config, dataset, execution, plan) as runner:
        plan.load_at_server()
        yield machinery.federation(plan, runner, config, partition, dataset)

"""The tasks, one a file, each with a `TASK`. A new file is all that a new question takes."""

import importlib
import pkgutil

from lct_tf.federated.client import Client, Shard
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.worker import Worker
from lct_tf.trees import Arrays


def registry() -> dict[str, Task]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").TASK for name in names}


def perform(worker: Worker, name: str, shard: Shard, kept: Arrays, inputs: Inputs) -> Arrays:
    task = importlib.import_module(f"{__name__}.{name}").TASK
    return task.run(Client(worker, shard, kept), inputs)

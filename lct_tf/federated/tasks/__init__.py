"""Holds the tasks, one a file, each with a `TASK`. A new task needs only a new file."""

import importlib
import pkgutil

from lct_tf.federated.client import Client, Shard
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.worker import Worker
from lct_tf.trees import Arrays


def registry() -> dict[str, Task]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").TASK for name in names}


def client_file(worker: Worker, weights: Arrays) -> bytes:
    """Makes the file that phones run, with the signatures of every task."""
    on_phones = (task.on_phones for task in registry().values() if task.on_phones)
    return worker.client_file(weights, [each.signatures for each in on_phones])


def perform(worker: Worker, name: str, shard: Shard, kept: Arrays, inputs: Inputs) -> Arrays:
    task = importlib.import_module(f"{__name__}.{name}").TASK
    return task.run(Client(worker, shard, kept), inputs)

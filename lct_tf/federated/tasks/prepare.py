"""Prepares a site for a job, so that compiling does not count against a round's deadline."""

from lct_tf.federated.client import Client
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    if inputs["trains"]:
        client.worker.plan.load(is_client=True)
    return {}


TASK = Task("prepare", "that the site is ready", run, is_slow=True)

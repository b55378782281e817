"""Computes the gradient that Taylor importance needs for pruning."""

from lct_tf.federated.client import Client
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays, flatten


def run(client: Client, inputs: Inputs) -> Arrays:
    model = client.worker.loaded(inputs["weights"])
    return flatten({"message": model.gradients(*client.examples(inputs["sample"]))})


TASK = Task(
    "gradients",
    "the gradient of the loss on a few images, from which those images might be rebuilt",
    run,
    lambda job, plan, inputs: flatten({"message": inputs["weights"]}),
    reads="sample",
    is_summed=True,
    needs_consent=True,
)

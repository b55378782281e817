"""Asking the teacher about the client's images. The answers stay with the client."""

from lct_tf.federated.client import Client
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    teacher = client.worker.loaded(inputs["weights"])
    return {"kept/teacher_logits": teacher.outputs(client.examples()[0])[-1]}


TASK = Task("teach", "that the teacher has seen the site's images", run, is_slow=True)

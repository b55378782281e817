"""Counts the global model's right and wrong answers during training."""

import numpy as np

from lct_tf.evaluation.metrics import count_outcomes
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import PhoneRequest, Writer
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.runs.divergence import not_finite
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    rows, labels, *_ = client.shard.held_out
    if not np.isfinite(logits := client.worker.logits(inputs["weights"], rows)).all():
        raise not_finite("The global model's outputs", inputs["round"], client.settings)
    return count_outcomes(logits, labels)


def spec(job: Job, *_: object) -> Arrays:
    return count_outcomes(np.zeros((0, len(job.class_shares))), np.zeros(0, int))


def script(request: PhoneRequest) -> Writer:
    shapes, logits = {"confusion": (request.classes,) * 2, "top5_hits": ()}, {"output": "logits"}
    return request.by_image(
        shapes, lambda _, label: [request.count_outcomes(label, logits, logits)]
    )


TASK = Task(
    "evaluate",
    "a table of true against predicted classes",
    run,
    spec,
    reads="held-out",
    on_phones=OnPhones("scores", script),
)

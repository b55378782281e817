"""Counts a histogram of each activation, for percentile and OMSE calibration."""

import numpy as np

from lct_tf.export.ranges import count_values, named, numbered
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    model = inputs.get("float_model") or client.worker.float_model(inputs["weights"])
    images, _ = client.examples(inputs["sample"])
    return named(count_values(model, images, numbered(inputs["bounds"])))


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    return named(count_values(inputs["float_model"], np.zeros(0), numbered(inputs["bounds"])))


TASK = Task(
    "histograms",
    "histograms of the values in each layer, over a few images",
    run,
    spec,
    reads="sample",
)

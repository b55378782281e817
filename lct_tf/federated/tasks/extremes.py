"""The first step of int8 calibration: how far each activation reaches."""

import numpy as np

from lct_tf.export.ranges import measure_extremes
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    model = inputs.get("float_model") or client.worker.float_model(inputs["weights"])
    return measure_extremes(model, client.examples(inputs["sample"])[0]).to_arrays()


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    blank = np.zeros((1, *job.config.image_shape), np.uint8)
    return measure_extremes(inputs["float_model"], blank).to_arrays()


TASK = Task("extremes", "the lowest and highest value in each layer, over a few images", run, spec)

"""Measures each activation's extremes, as the first step of int8 calibration."""

import numpy as np

from lct_tf.export.ranges import Extremes, measure_extremes
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import Examples, PhoneRequest, Writer
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.federated.worker import Worker
from lct_tf.on_device.scripts import Json, Script, call, numbers, outputs, rows
from lct_tf.trees import Arrays

_UNBOUNDED = 3e38


def run(client: Client, inputs: Inputs) -> Arrays:
    model = inputs.get("float_model") or client.worker.float_model(inputs["weights"])
    return measure_extremes(model, client.examples(inputs["sample"])[0]).to_arrays()


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    blank = np.zeros((1, *job.config.image_shape), np.uint8)
    return measure_extremes(inputs["float_model"], blank).to_arrays()


def script(request: PhoneRequest) -> Writer:
    [(indexes, *made)] = request.runner.map(Worker.range_files, [(request.inputs["float_model"],)])
    (probe, measurer), count = map(request.publish, made), len(indexes)
    first = {
        "previous": {"output": "activations"},
        "bounds": numbers(np.repeat([_UNBOUNDED, -_UNBOUNDED], count)),
    }

    def write(own: Examples) -> Script:
        def decode(totals: Arrays) -> Arrays:
            bounds = dict(zip(indexes, totals["bounds"].T.astype(float), strict=True))
            changes = dict(zip(indexes, totals["changes"].astype(float).clip(0), strict=True))
            return Extremes(bounds, bounds, changes, len(own.rows)).to_arrays()

        calls: list[Json] = []
        for n, row in enumerate(own.rows, start=1):
            inputs = outputs("activations", "previous", "bounds") | (first if n == 1 else {})
            adds = ["changes", "bounds"] if n == len(own.rows) else ["changes"]
            calls.append(call(probe, "infer", image=rows(row)))
            calls.append(call(measurer, "measure", adds, **inputs))
        return Script(calls, {"bounds": (2, count), "changes": (count,)}, decode)

    return write


TASK = Task(
    "extremes",
    "the lowest and highest value in each layer, over a few images",
    run,
    spec,
    reads="sample",
    on_phones=OnPhones("ranges", script),
)

"""Sums the features and their products, from which the last layer is solved."""

from typing import Any

import numpy as np

from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import Examples, PhoneRequest, Writer
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import one_image
from lct_tf.training.solved_head import HEAD, feature_sums, triangle
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    features, logits = client.worker.outputs(inputs["weights"], client.shard.own)
    return _answer(features, client.shard.own.labels, logits.shape[1])


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    width, classes = inputs["weights"][f"trainable/{HEAD}.kernel"].shape
    return _answer(np.zeros((0, width)), np.zeros(0, int), classes)


def _answer(features: np.ndarray, labels: np.ndarray, classes: int) -> Arrays:
    sums = feature_sums(features, labels, classes)
    # The counts are known already, and a secure sum would blur them.
    return {"counts": sums.pop("counts")} | {f"message/{name}": sums[name] for name in sums}


def script(request: PhoneRequest) -> Writer:
    width, classes = request.inputs["weights"][f"trainable/{HEAD}.kernel"].shape
    shapes = {"by_class": (classes, width), "products": (width, width)}

    def decode(own: Examples, totals: Arrays) -> Arrays:
        return {
            "counts": np.bincount(own.labels, minlength=classes),
            "message/by_class": totals["by_class"].astype(float),
            "message/products": triangle(totals["products"]).astype(float),
        }

    return request.by_image(shapes, request.on_features("sum_features", shapes), decode)


def signatures(classes: int, features: int) -> dict[str, Any]:
    from lct_tf.on_device import counting

    return {"sum_features": (counting.feature_sums, one_image(classes, features))}


TASK = Task(
    "feature_sums",
    "each class's summed features and the features' summed products, which at a small site "
    "come close to the features of single images",
    run,
    spec,
    is_summed=True,
    counts_images=True,
    needs_consent=True,
    on_phones=OnPhones("sums", script, signatures),
)

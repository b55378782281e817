"""Computes the noisy sums from which the last layer is solved under `--epsilon`."""

from typing import Any

import numpy as np

from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import Examples, PhoneRequest, Writer
from lct_tf.federated.privacy import LACKS_PATIENTS, noise_deviation
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import Shapes, one_image
from lct_tf.training import private_head
from lct_tf.training.solved_head import HEAD, triangle
from lct_tf.trees import Arrays, flatten


def run(client: Client, inputs: Inputs) -> Arrays:
    # A repeated request gets the stored answer, since fresh noise would spend more privacy. Nothing
    # else that was recalled is sent.
    if earlier := {name: each for name, each in client.kept.items() if name in private_head.SHARES}:
        lacks_patients = client.kept.get(LACKS_PATIENTS, np.ones((), np.float32))
        return flatten({"message": earlier | {LACKS_PATIENTS: lacks_patients}})
    own = client.shard.own
    features = client.worker.outputs(inputs["weights"], own)[0]
    sums = _sums(features, own.labels, client.shard.privacy_weights, inputs)
    noisy = private_head.noisy(sums, noise_deviation(client.settings))
    noisy[LACKS_PATIENTS] = np.array(not client.shard.has_patients, np.float32)
    return flatten({"message": noisy, "kept": noisy})


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    width = len(inputs["weights"][f"trainable/{HEAD}.kernel"])
    sums = _sums(np.zeros((0, width)), np.zeros(0, int), np.zeros(0), inputs)
    return flatten({"message": private_head.noisy(sums, 0) | {LACKS_PATIENTS: np.float32(0)}})


def _sums(features: np.ndarray, labels: np.ndarray, weights: np.ndarray, inputs: Inputs) -> Arrays:
    if "direction" not in inputs:
        return private_head.direction_sums(features, weights)
    one_hot = labels[:, None] == np.arange(len(inputs["weights"][f"trainable/{HEAD}.bias"]))
    return private_head.regression_sums(features, one_hot, weights, inputs["direction"])


def script(request: PhoneRequest) -> Writer:
    """Writes a phone's script. Its sums have no noise, which the coordinator adds later."""
    width, classes = request.inputs["weights"][f"trainable/{HEAD}.kernel"].shape
    shapes: Shapes = {"direction": (width,)}
    if "direction" in request.inputs:
        shapes = {"by_class": (classes, width), "products": (width, width)}
        shapes = {**shapes, "lengths": private_head.LENGTHS.shape}
    direction = request.array(request.inputs.get("direction", np.zeros(width)))

    def decode(own: Examples, totals: Arrays) -> Arrays:
        if "products" in totals:
            totals["products"] = triangle(totals["products"] * private_head.mirrored(width))
        return flatten({"message": {key: totals[key].astype(float) for key in totals}})

    calls = request.on_features("sum_units", shapes, direction=direction)
    return request.by_image(shapes, calls, decode)


def signatures(classes: int, features: int) -> dict[str, Any]:
    from lct_tf.on_device import counting

    shapes = one_image(classes, features) | {"direction": (features,)}
    return {"sum_units": (counting.private_sums, shapes)}


TASK = Task(
    "private_sums",
    "sums of the features and of their products, with the noise of --epsilon added at the site, "
    "and whether it knows the patient of every training image",
    run,
    spec,
    is_summed=True,
    is_slow=True,
    on_phones=OnPhones("sums", script, signatures),
)

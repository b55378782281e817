"""Compares the trained and the solved last layer on the client's training images."""

from typing import Any

import numpy as np

from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import PhoneRequest, Writer
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import one_image
from lct_tf.training.solved_head import HEAD, logits_of
from lct_tf.trees import Arrays, Tree


def run(client: Client, inputs: Inputs) -> Arrays:
    labels = client.shard.own.labels
    features, logits = client.worker.outputs(inputs["weights"], client.shard.own)
    both = logits, logits_of(features, inputs["head"])
    hits = (labels[each.argmax(1) == labels] for each in both)
    return {"hits": np.stack([np.bincount(each, minlength=logits.shape[1]) for each in hits])}


def spec(job: Job, *_: object) -> Arrays:
    return {"hits": np.zeros((2, len(job.class_shares)), int)}


def script(request: PhoneRequest) -> Writer:
    parts = [request.inputs["head"][f"trainable/{HEAD}.{name}"] for name in ("kernel", "bias")]
    shapes, head = {"hits": (2, request.classes)}, request.array(np.vstack(parts))
    return request.by_image(shapes, request.on_features("compare_heads", shapes, head=head))


def signatures(classes: int, features: int) -> dict[str, Any]:
    import tensorflow as tf

    from lct_tf.on_device.counting import chosen, one_hot

    def hits(features: tf.Tensor, logits: tf.Tensor, label: tf.Tensor, head: tf.Tensor) -> Tree:
        both = tf.concat([logits, features @ head[:-1] + head[-1]], axis=0)
        return {"hits": chosen(both) * one_hot(label, classes)}

    shapes = one_image(classes, features) | {"head": (features + 1, classes)}
    return {"compare_heads": (hits, shapes)}


TASK = Task(
    "compare_heads",
    "how many images of each class the trained and the solved last layer get right",
    run,
    spec,
    counts_images=True,
    on_phones=OnPhones("scores", script, signatures),
)

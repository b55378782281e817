"""Scores the global model and a client's personal model on that client's images."""

import numpy as np

from lct_tf import trees
from lct_tf.federated.client import Client
from lct_tf.federated.task import Inputs, Task
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    rows, labels, shares, *_ = client.shard.held_out
    models = inputs["weights"], own_weights(client, inputs)
    # A simulated client stores no personal model, since thousands would fill the disk.
    kept = {} if client.shard.is_simulated else trees.flatten({"kept": models[1]})
    if not len(rows):
        return spec() | kept
    hits = [client.worker.logits(each, rows).argmax(axis=1) == labels for each in models]
    return {"accuracies": np.average(hits, 1, shares), "has_images": np.array(True)} | kept


def own_weights(client: Client, inputs: Inputs) -> Arrays:
    """Returns a client's personal weights, or the global ones if it has never trained."""
    if not client.kept:
        return inputs["weights"]
    return client.worker.plan.personal(weights=inputs["weights"], client_state=client.kept)


def spec(*_: object) -> Arrays:
    return {"accuracies": np.zeros(2), "has_images": np.array(False)}


TASK = Task(
    "score_personal",
    "two accuracies on the site's held-out images: of the global model and of its personal one",
    run,
    spec,
    reads="both",
)

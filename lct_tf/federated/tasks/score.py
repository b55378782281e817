"""The final scores of the float model, and the check of an exported file against it."""

import numpy as np

from lct_tf.export.checks import tally
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.task import Inputs, Task
from lct_tf.training.metrics import count_odds, count_outcomes
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    worker, (rows, labels, _), content = client.worker, client.shard.held_out, inputs.get("file")
    logits = worker.logits(inputs["weights"], rows, inputs.get("simulate"))
    if "form" in inputs and not content:
        content = worker.export(inputs["form"], inputs["weights"], inputs["ranges"])
    exported = PhoneModel(content).probabilities(worker.images[rows]) if content else logits
    counts = tally(logits.argmax(axis=1), exported.argmax(axis=1), labels, logits.shape[1])
    if client.shard.is_simulated:  # Logits give an exact AUC, but they may not leave a site.
        return counts | {"logits": logits}
    return counts | count_outcomes(logits, labels) | {"odds": count_odds(logits, labels)}


def spec(job: Job, *_: object) -> Arrays:
    logits, labels = np.zeros((0, len(job.class_shares))), np.zeros(0, int)
    counts = tally(labels, labels, labels, logits.shape[1]) | count_outcomes(logits, labels)
    return counts | {"odds": count_odds(logits, labels)}


TASK = Task(
    "score",
    "counts of the float and exported models' answers, and histograms of their confidence",
    run,
    spec,
    reads="held-out",
)

"""Sums the terms that widen the scores' intervals where patients have several images."""

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.intervals import SCORES
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks.score import by_group, predictions
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    job, found, pooled = client.worker.job, predictions(client, inputs), inputs["pooled"]
    positive = positive_position(job.config.class_names, client.settings.scoring.positive_class)
    groups = {
        name: part.excess(trees.branch(pooled, name), positive)
        for name, part in by_group(found, client.shard.held_out, job).items()
    }
    own = found.excess(found.counts(), positive)
    return groups | {"all": found.excess(pooled, positive), "own": own}


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    groups = {path.rpartition("/")[0] for path in inputs["pooled"]} - {""}
    return dict.fromkeys(["all", "own", *groups], np.zeros((2, len(SCORES))))


TASK = Task(
    "patient_sums",
    "for each score, two sums over all patients of how alike each one's images fare",
    run,
    spec,
    reads="held-out",
)

"""Scores a client's accuracy when trained alone, federated, and fine-tuned."""

import dataclasses
import math

import numpy as np

from lct_tf import seeds, trees
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.task import Inputs, Task
from lct_tf.settings import CENTRAL, AggregationSettings, ScheduleSettings
from lct_tf.training import solved_head
from lct_tf.trees import Arrays

MODELS = "alone", "federated", "personalized"

_FINE_TUNING_RATE = 0.1  # A share of the run's learning rate.


def local_job(job: Job) -> Job:
    """Turns a federation's job into that of one client by itself, as this task needs."""
    settings = job.config.settings
    local = dataclasses.replace(
        settings,
        method=dataclasses.replace(settings.method, algorithm=CENTRAL),
        # A client's own model should learn the client's skew.
        training=dataclasses.replace(settings.training, prior_shift=False, qat_rounds=0),
        aggregation=AggregationSettings(),
    )
    return dataclasses.replace(job, config=dataclasses.replace(job.config, settings=local))


def run(client: Client, inputs: Inputs) -> Arrays:
    (rows, labels, weights, *_), settings = client.shard.held_out, client.settings
    if not len(rows):
        return spec()
    tuning = ScheduleSettings(_FINE_TUNING_RATE * settings.schedule.learning_rate, "cosine")
    tuned = _trained(client, inputs["weights"], tuning, settings.scoring.personalize, MODELS[2])
    models = trained_alone(client, inputs["start"]), inputs["weights"], tuned
    hits = [client.worker.logits(each, rows).argmax(axis=1) == labels for each in models]
    return {"accuracies": np.average(hits, 1, weights), "has_images": np.array(True)}


def spec(*_: object) -> Arrays:
    return {"accuracies": np.zeros(len(MODELS)), "has_images": np.array(False)}


def trained_alone(client: Client, start: Arrays) -> Arrays:
    """Trains from where the run began, for as many rounds as a client would take part in."""
    settings, weights = client.settings, client.worker.initial_weights()
    if all(np.shape(start.get(path, ())) == each.shape for path, each in weights.items()):
        weights = start
    method = settings.method
    if method.solve_first:
        own = client.shard.own
        features, logits = client.worker.outputs(weights, own)
        sums = solved_head.feature_sums(features, own.labels, classes := logits.shape[1])
        weights = weights | solved_head.softened(solved_head.solve_head(sums, np.ones(classes)))
    share = np.mean(method.cohort_sizes) / (settings.partition.clients or 1)
    rounds = math.ceil(round((method.rounds - method.solve_first) * share, 9))
    if not rounds:
        return weights
    # Fine-tuning keeps statistics that the run froze. A model that trains alone must learn its own.
    rounds_left = settings.training.frozen_rounds
    return _trained(client, weights, settings.schedule, rounds, MODELS[0], rounds_left)


def _trained(
    client: Client,
    weights: Arrays,
    schedule: ScheduleSettings,
    rounds: int,
    purpose: str,
    rounds_left: int = 0,
) -> Arrays:
    plan, shares = client.worker.plan, client.worker.job.class_shares
    state, seed = plan.init_client(weights=weights), client.settings.method.seed
    for done in range(rounds):
        data = client.training_data(client.drawn(purpose, done), weights) | {
            "class_shares": shares,
            "seed": seeds.stateless_seed(seed, purpose, done, client.shard.number),
            "learning_rate": schedule.rate(done + 1, rounds),
            "rounds_left": rounds_left,
        }
        result = plan.train(context=weights, client_state=state, data=data)
        weights = weights | trees.branch(result, "message/weights")
        state = trees.branch(result, "state")
    return weights


TASK = Task(
    "personalize",
    "three accuracies on the site's test images: alone, federated and fine-tuned",
    run,
    spec,
    reads="both",
    is_slow=True,
)

"""Sums the losses, log-odds and distances on held-out images, to which the rule is fitted."""

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.confidence import DISTANCES, SCALES, apply_rule, split_rule
from lct_tf.evaluation.odds import count_odds
from lct_tf.export.interpreter import PLAIN_TESTS
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import PhoneRequest, Writer, as_counts
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import Json, call, outputs
from lct_tf.trees import Arrays

_BATCH = 64


def run(client: Client, inputs: Inputs) -> Arrays:
    from lct_tf.export.rule import distance
    from lct_tf.on_device import counting

    labels, rule = client.shard.held_out.labels, split_rule(inputs["weights"])[1]
    if not len(labels):
        return spec(client.worker.job, None, inputs)
    logits, views = held_out_views(client, inputs["weights"])
    distances = {
        f"{view}_distances": counting.distance_counts(distance(views[view], gaussian))
        for view, gaussian in trees.branch(rule, "gaussians").items()
    }
    losses = (counting.losses(logits[part], labels[part])["losses"] for part in _batches(labels))
    return {name: np.array(each, np.int64) for name, each in distances.items()} | {
        "losses": sum(np.array(each, float) for each in losses),
        "odds": count_odds(apply_rule(rule, logits)[0], labels),
        "plain": np.sum(views["plainness"] > 1, axis=0),
    }


def held_out_views(client: Client, weights: Arrays) -> tuple[np.ndarray, Arrays]:
    """Returns the float model's logits for the held-out images, and the rule's views of them."""
    from lct_tf.export.rule import views_of

    worker, rows = client.worker, client.shard.held_out.rows
    *features, logits = worker.held_out_outputs(weights, rows)
    parts = [
        views_of(worker.images[rows[part]], [each[part] for each in features], is_grey_model=False)
        for part in _batches(rows)
    ]
    return logits, {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def _batches(rows: np.ndarray) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, len(rows), _BATCH)]


def spec(job: Job, _: object, inputs: Inputs) -> Arrays:
    views = trees.branch(inputs["weights"], "rule/gaussians")
    return {f"{view}_distances": np.zeros(len(DISTANCES), np.int64) for view in views} | {
        "losses": np.zeros((2, len(SCALES))),
        "odds": count_odds(np.zeros((0, len(job.class_shares))), np.zeros(0, int)),
        "plain": np.zeros(len(PLAIN_TESTS), np.int64),
    }


def script(request: PhoneRequest) -> Writer:
    like, measuring = spec(request.job, None, request.inputs), request.measuring(True)

    def calls(row: Json, label: Json) -> list[Json]:
        return [
            call(request.model, "sum_losses", ["losses"], label=label, **outputs("logits")),
            request.apply_rule(),
            request.count_odds(label),
            *measuring(row),
        ]

    shapes = {name: each.shape for name, each in like.items()}
    return request.by_image(shapes, calls, lambda own, totals: as_counts(totals, "losses"))


TASK = Task(
    "confidence",
    "the summed loss at many temperatures, and histograms of the model's confidence and of how "
    "unusual the images are",
    run,
    spec,
    reads="held-out",
    on_phones=OnPhones("scores", script),
)

"""Exports a client's personal model, with nothing but that client's own images."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.evaluation.confidence import attach_rule
from lct_tf.export import ranges
from lct_tf.export.golden import golden_cases
from lct_tf.federated.client import Client, Shard
from lct_tf.federated.sampling import CALIBRATION_IMAGES
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks.score import answers_of
from lct_tf.federated.tasks.score_personal import own_weights
from lct_tf.federated.worker import Worker
from lct_tf.runs.folder import RunFolder
from lct_tf.trees import Arrays


def export_personal(
    worker: Worker, shard: Shard, kept: Arrays, inputs: Inputs, out: Path
) -> dict[str, Any]:
    """Writes the int8 file into `out`, once it has passed its check on the client's test images."""
    from lct_tf.federated.finishing import checked_int8, uncalibrated_rule

    client, (rows, labels, shares, *_) = Client(worker, shard, kept), shard.held_out
    sample = np.random.RandomState(0).permutation(len(shard.own.rows))[:CALIBRATION_IMAGES]
    images = client.examples(sample)[0]
    # The run's temperature and threshold fit only the global model.
    weights = attach_rule(own_weights(client, inputs), uncalibrated_rule(inputs["rule"], images))
    found = ranges.of_images(worker.float_model(weights), inputs["calibration"], images)
    convert = functools.partial(worker.export, "int8", weights)
    test = worker.images[rows], labels, answers_of(worker.logits(weights, rows), {})
    content, exported = checked_int8(convert, found, *test, inputs["max_int8_drop"])
    accuracy = float(np.average(exported.chosen == labels, weights=shares)) if len(rows) else None
    with files.writing(out):
        out.mkdir(parents=True, exist_ok=True)
    (folder := RunFolder(out)).save_model("int8", content, golden_cases(content))
    return {"client": shard.name, "model_file": str(folder.model_file), "int8_accuracy": accuracy}

"""Exports a client's personal model, with nothing but that client's own images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.export import checks, ranges
from lct_tf.export.golden import golden_cases
from lct_tf.export.interpreter import PhoneModel, passed_plain_tests
from lct_tf.federated.client import Client, Shard
from lct_tf.federated.sampling import CALIBRATION_IMAGES
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks.score import answers_of
from lct_tf.federated.tasks.score_personal import own_weights
from lct_tf.federated.worker import Worker
from lct_tf.runs.folder import RunFolder
from lct_tf.training import confidence
from lct_tf.trees import Arrays


def export_personal(
    worker: Worker, shard: Shard, kept: Arrays, inputs: Inputs, out: Path
) -> dict[str, Any]:
    """Writes the int8 file into `out`, once it has passed its check on the client's test images."""
    client, (rows, labels, shares, *_) = Client(worker, shard, kept), shard.held_out
    sample = np.random.RandomState(0).permutation(len(shard.own.rows))[:CALIBRATION_IMAGES]
    images = client.examples(sample)[0]
    weights = confidence.joined(own_weights(client, inputs), _rule(inputs["rule"], images))
    found = ranges.of_images(worker.float_model(weights), inputs["calibration"], images)
    in_float, max_drop = answers_of(worker.logits(weights, rows), {}), inputs["max_int8_drop"]
    for fallback in range(len(checks.FALLBACKS)):
        content = worker.export("int8", weights, found | {checks.FALLBACK: np.array(fallback)})
        exported = PhoneModel(content).answers(worker.images[rows])
        if checks.is_close(counts := checks.tally(in_float, exported, labels), max_drop):
            break
    checks.check_tally("int8", counts, max_drop)
    accuracy = float(np.average(exported.chosen == labels, weights=shares)) if len(rows) else None
    with files.writing(out):
        out.mkdir(parents=True, exist_ok=True)
    (folder := RunFolder(out)).save_model("int8", content, golden_cases(content))
    return {"client": shard.name, "model_file": str(folder.model_file), "int8_accuracy": accuracy}


def _rule(options: Mapping[str, Any], images: np.ndarray) -> Arrays:
    """Takes the run's limits for `unsure`. Its temperature and threshold fit only its own model."""
    from lct_tf.export.rule import views_of

    rule = {name: options.get(name, 0) for name in ("min_confidence", "unfamiliar_share")}
    rule |= {"images": 0, "scale": np.float32(1)}
    if rule["unfamiliar_share"]:
        failures = np.sum(views_of(images, [], is_grey_model=False)["plainness"] > 1, axis=0)
        passed = passed_plain_tests(failures, len(images))
        rule |= {f"plain_tests/{name}": 1 for name in passed}
    return {path: np.asarray(each) for path, each in rule.items()}

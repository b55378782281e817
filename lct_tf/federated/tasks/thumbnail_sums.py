"""Sums the training images' thumbnails, for the test that detects unfamiliar images."""

import numpy as np

from lct_tf.data.pixels import thumbnail_size
from lct_tf.export.interpreter import plain_tests
from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import Examples, PhoneRequest, Writer
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import Script, call, numbers, rows
from lct_tf.training.solved_head import triangle
from lct_tf.trees import Arrays

# A real client needs this many. With more images than blocks, the sums determine no image.
FEWEST_IMAGES = 100


def run(client: Client, inputs: Inputs) -> Arrays:
    from lct_tf.export.rule import thumbnail

    worker, shard = client.worker, client.shard
    if len(shard.own.rows) < FEWEST_IMAGES and not shard.is_simulated:
        return spec(worker.job)
    small = np.concatenate(list(map(thumbnail, shard.own.batches(worker.images))), dtype=float)
    return message(len(small), small.sum(axis=0), triangle(small.T @ small))


def message(count: int, total: np.ndarray, products: np.ndarray) -> Arrays:
    """Builds the answer, with brightness scaled to 0-1 to fit the range of a secure sum."""
    return {
        "count": np.asarray(count, np.int64),
        "message/total": total.astype(float) / 255,
        "message/products": products.astype(float) / 255**2,
    }


def spec(job: Job, *_: object) -> Arrays:
    size = thumbnail_size(*job.config.image_shape[:2])
    return message(0, np.zeros(size), triangle(np.zeros((size, size))))


def script(request: PhoneRequest) -> Writer:
    width = thumbnail_size(*request.job.config.image_shape[:2])
    shapes, tests = {"total": (width,), "products": (width, width)}, numbers(plain_tests({}))

    def write(own: Examples) -> Script:
        def decode(totals: Arrays) -> Arrays:
            return message(len(own.rows), totals["total"], triangle(totals["products"]))

        calls = [
            call(request.model, "shrink", [*shapes], image=rows(n), tests=tests) for n in own.rows
        ]
        return Script(calls, shapes, decode)

    return write


TASK = Task(
    "thumbnail_sums",
    f"the sum and summed products of the brightness in 8x8 blocks, over all training images if "
    f"there are at least {FEWEST_IMAGES}",
    run,
    spec,
    is_summed=True,
    counts_images=True,
    on_phones=OnPhones("shapes", script),
)

"""Runs the teacher on the client's images, or on views of them. The client keeps the logits."""

import numpy as np

from lct_tf import seeds, trees
from lct_tf.data import pixels
from lct_tf.federated.client import Client
from lct_tf.federated.task import Inputs, Task
from lct_tf.training.views import mixed_view
from lct_tf.trees import Arrays

_BATCH = 64


def run(client: Client, inputs: Inputs) -> Arrays:
    if client.settings.extra_data.teacher_views:
        return trees.flatten({"kept": _answered_views(client, inputs)})
    return {"kept/teacher_logits": client.worker.outputs(inputs["weights"], client.shard.own)[-1]}


def _answered_views(client: Client, inputs: Inputs) -> Arrays:
    """Makes the views at the teacher's size, and keeps them at the student's."""
    worker, shard, settings = client.worker, client.shard, client.settings
    teacher, shape = worker.loaded(inputs["weights"]), worker.model.image_shape
    own, extra = shard.own, shard.unlabelled
    images = list(own.images(worker.images)) if own.image_noise else _rows(worker.images, own.rows)
    images += _rows(extra.file.map(), extra.rows) if extra else []
    known = np.concatenate([own.labels, np.full(len(images) - len(own.labels), -1)])
    random = seeds.generator(settings.method.seed, "views", shard.number)
    count = settings.extra_data.teacher_views * len(own.labels)
    sources = np.resize(random.permutation(len(images)), count)
    views, logits = [], []
    for batch in np.split(sources, range(_BATCH, count, _BATCH)):
        pairs = zip(batch, random.randint(len(images), size=len(batch)), strict=True)
        seen = np.stack([mixed_view(images[one], images[two], shape, random) for one, two in pairs])
        logits.append(teacher.outputs(seen)[-1])
        views.append(np.stack([pixels.fit(each, tuple(inputs["student_size"])) for each in seen]))
    answers = np.concatenate(logits)
    labels = np.where(known[sources] < 0, answers.argmax(axis=1), known[sources])
    return {"views": np.concatenate(views), "labels": labels, "teacher_logits": answers}


def _rows(images: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return [images[row] for row in rows]  # Unlike indexing by all at once, this copies nothing.


TASK = Task(
    "teach", "that the teacher has seen the site's images", run, reads="unlabelled", is_slow=True
)

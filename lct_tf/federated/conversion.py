"""Makes a job's TFLite files. This runs in workers, which hide the converter's output."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lct_tf.errors import RunError
from lct_tf.evaluation.confidence import split_rule
from lct_tf.federated.finishing import Description, with_labels_and_checksum
from lct_tf.federated.job import Job
from lct_tf.models.network import Network
from lct_tf.on_device.client_file import client_file
from lct_tf.on_device.scripts import TaskSignatures
from lct_tf.on_device.trainable_file import step_lowers_loss, trainable_file
from lct_tf.trees import Arrays


def trainable(job: Job, weights: Arrays) -> bytes:
    weights, rule = split_rule(weights)
    spec = job.model.fitted_to(weights)  # LiteRT has no seeded random numbers for dropout.
    head_alone = bool(spec.settings.backbone)
    settings = dataclasses.replace(
        spec.settings, dropout=0.0, head_only=spec.settings.head_only or head_alone
    )
    spec = dataclasses.replace(spec, settings=settings)
    network, training = Network(spec.build()), job.config.settings.training
    network.load(weights)
    content = trainable_file(network, training, np.array(job.class_shares), head_alone, rule)
    if not step_lowers_loss(content, training.batch_size):
        raise RunError(
            "The trainable model's first step does not lower its loss. It was not written."
        )
    return with_labels_and_checksum(Description.of(job.config), content, rule)


def for_clients(job: Job, weights: Arrays, tasks: Sequence[TaskSignatures]) -> bytes:
    network, settings = Network(job.model.fitted_to(weights).build()), job.config.settings
    network.load(split_rule(weights)[0])
    return client_file(network, settings.training, settings.method.sends_gradients, tasks)

"""Making a job's TFLite files. This runs in workers, which keep the converter's output unseen."""

import dataclasses

import numpy as np

from lct_tf.errors import RunError
from lct_tf.export import flatbuffer, quantize
from lct_tf.export.checks import FALLBACK
from lct_tf.export.checksum import with_checksum
from lct_tf.export.interpreter import PhoneModel, output_names
from lct_tf.export.labels import Preparation, with_labels
from lct_tf.export.ranges import numbered
from lct_tf.federated.client_file import client_file
from lct_tf.federated.job import Job
from lct_tf.federated.trainable_file import takes_a_sound_step, trainable_file
from lct_tf.models.network import Network
from lct_tf.report.wording import rule_sentences
from lct_tf.training.confidence import described, parted
from lct_tf.trees import Arrays


def from_float(job: Job, form: str, content: bytes, ranges: Arrays, rule: Arrays) -> bytes:
    outputs = output_names(form, rule)
    if form == "int8":
        content = quantize.to_int8(content, numbered(ranges), int(ranges.get(FALLBACK, 0)))
    elif form == "integer":
        content = quantize.to_integer_only(content, numbered(ranges), len(outputs))
    title = f"{job.config.model_name} on {job.config.dataset_name}"
    description = " ".join(rule_sentences(described(rule, job.config.class_names), outputs))
    content = flatbuffer.finished(content, title, outputs, description)
    PhoneModel(content)  # LiteRT aborts on absurd scales, and should do that in a worker.
    return _sealed(job, content, rule)


def trainable(job: Job, weights: Arrays) -> bytes:
    weights, rule = parted(weights)
    spec = job.model.fitted_to(weights)  # LiteRT has no seeded random numbers for dropout.
    head_alone = bool(spec.settings.backbone)
    settings = dataclasses.replace(
        spec.settings, dropout=0.0, head_only=spec.settings.head_only or head_alone
    )
    spec = dataclasses.replace(spec, settings=settings)
    network, training = Network(spec.build()), job.config.settings.training
    network.load(weights)
    content = trainable_file(network, training, np.array(job.class_shares), head_alone, rule)
    if not takes_a_sound_step(content, training.batch_size):
        raise RunError(
            "The trainable model's first step does not lower its loss. It was not written."
        )
    return _sealed(job, content, rule)


def for_clients(job: Job, weights: Arrays, only_trains: bool) -> bytes:
    network, settings = Network(job.model.fitted_to(weights).build()), job.config.settings
    network.load(parted(weights)[0])
    return client_file(network, settings.training, settings.method.sends_gradients, only_trains)


def _sealed(job: Job, content: bytes, rule: Arrays) -> bytes:
    names, preparation = job.config.class_names, Preparation.of(job.config)
    return with_checksum(with_labels(content, names, described(rule, names), preparation))

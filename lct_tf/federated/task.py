"""A task is one kind of question that the server may put to a client."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from lct_tf.federated.client import Client
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import PhoneRequest, Writer
from lct_tf.federated.plan import RoundPlan
from lct_tf.on_device.scripts import TaskSignatures
from lct_tf.trees import Arrays

# Each value is an array, a dictionary of arrays, or plain JSON. A model file may be given as bytes
# to save a simulation from converting again; it never travels to a site, which makes its own.
# "recall" names what the client should fetch from its store, and "keep_as" the name under which it
# stores the part of its answer that lies under "kept/". With "once", it gets back what it has
# stored under that name, if it has answered before.
Inputs = Mapping[str, Any]


class OnPhones(NamedTuple):
    """How a phone, which runs only TFLite files, gives the answer of a task's `run`."""

    tells: str  # A kind of answer in `backends/phones/disclosures.py`, or a sentence for the owner.
    script: Callable[[PhoneRequest], Writer]
    # Gives the TensorFlow functions that the script calls, which become part of the client file.
    signatures: TaskSignatures = lambda classes, features: {}


class Task(NamedTuple):
    name: str  # The name of its file in `tasks/`. Only the name is sent, and never code.
    discloses: str  # What the answer tells. It is in each site's sent.log, and in the docs.
    run: Callable[[Client, Inputs], Arrays] = lambda client, inputs: {}
    # Returns the shapes and types of an answer. Others are left out, and a larger one is not read.
    spec: Callable[[Job, RoundPlan | None, Inputs], Arrays] = lambda job, plan, inputs: {}
    # "both" adds the test images to the training images, and "unlabelled" any without labels.
    # With "sample", a few clients get the positions of a few training images, under that name.
    reads: Literal["training", "held-out", "both", "unlabelled", "sample"] = "training"
    is_summed: bool = False  # Only the sum of "message/" is needed, so a secure sum can hide it.
    counts_images: bool = False  # No whole number in the answer exceeds the training images.
    needs_consent: bool = False  # Without a secure sum, a site answers only if it has agreed to.
    is_slow: bool = False  # Sites have --patience for it, and not only --deadline.
    on_phones: OnPhones | None = None

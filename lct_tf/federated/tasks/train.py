"""Runs one round of local training, on the client's images and any shared or generated ones."""

import numpy as np

from lct_tf import seeds, trees
from lct_tf.errors import InputError
from lct_tf.federated import phone_request
from lct_tf.federated.client import Client, Examples
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import PhoneRequest, Writer
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.sampling import drawn_positions, faulty_clients
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.on_device.scripts import Script
from lct_tf.on_device.training import Training
from lct_tf.runs.divergence import not_finite
from lct_tf.trees import Arrays

_ACCURACY = "last_accuracy"  # A key in a client's state, beside the algorithm's own.
_LABEL_LOGIT = 30  # The logit of the label, where no teacher has seen the image.


def run(client: Client, inputs: Inputs) -> Arrays:
    worker, settings, download = client.worker, client.settings, inputs["download"]
    data, plan = _data(client, inputs), worker.plan
    if settings.method.client_runtime == "litert":
        result = worker.train_in_litert(inputs["weights"], data)
    else:
        state, context = client.kept, trees.branch(download, "context")
        if "weights" in inputs:  # This is the client's first round.
            state = plan.init_client(weights=inputs["weights"], private=worker.private_weights)
        result = plan.train(context=context, client_state=state, data=data)
    if client.shard.number in faulty_clients(settings):
        noise = np.random.RandomState(data["seed"]).standard_normal
        result |= {p: noise(a.shape).astype(a.dtype) for p, a in result.items() if _is_sent(p)}
    faults = {path for path in result if not trees.all_finite({"": result[path]})}
    if faults and all(path.startswith("metrics/") and path != "metrics/loss" for path in faults):
        raise InputError(f"The algorithm's {min(faults)} is not finite in round {inputs['round']}.")
    if faults:
        if not (settings.aggregation.is_robust or settings.aggregation.zeroing_norm):
            subject = f"The loss or the weights of {client.shard.name}"
            raise not_finite(subject, inputs["round"], settings)
        silenced = (path for path in result if _is_sent(path) or path.startswith("metrics/"))
        result |= {path: np.zeros_like(result[path]) for path in silenced}
    kept = trees.branch(result, "state")
    if settings.extra_data.top_up_below:
        kept[_ACCURACY] = result["metrics/correct"] / max(int(result["metrics/examples"]), 1)
    return plan.upload(download, result) | trees.flatten({"kept": kept})


def spec(job: Job, plan: RoundPlan | None, inputs: Inputs) -> Arrays:
    assert plan is not None
    return plan.upload(inputs["download"], plan.zero_result)


def round_terms(job: Job, number: int, client: int) -> Arrays:
    """Returns the parts of `ClientData` that are not examples."""
    settings, method = job.config.settings, job.config.settings.method
    return {
        "learning_rate": np.asarray(settings.schedule.rate(number, method.rounds)),
        "next_learning_rate": np.asarray(settings.schedule.rate(number + 1, method.rounds)),
        "class_shares": np.array(job.class_shares),
        "rounds_left": np.asarray(method.training_rounds - number),
        "seed": seeds.stateless_seed(method.seed, "client", number - 1, client),
    }


def rarest_first(counts: np.ndarray, is_known: np.ndarray, wanted: int) -> np.ndarray:
    """Chooses labels that raise the client's smallest counts to one level."""
    known = np.flatnonzero(is_known)
    levels = counts[known, None] + np.arange(wanted)
    return known[np.argsort(levels, axis=None, kind="stable")[:wanted] // wanted]


def _data(client: Client, inputs: Inputs) -> Arrays:
    shard, number = client.shard, inputs["round"]
    shares = np.array(client.worker.job.class_shares)
    parts = [(each.images(client.worker.images), each.labels) for each in shard.shared]
    positions, kept = client.drawn("draw", number), client.kept
    taught = kept.get("teacher_logits")
    if "views" in kept:  # The teacher's next views replace the client's own images.
        turn = ((number - 1) * len(positions) + np.arange(len(positions))) % len(kept["views"])
        parts, positions = [(kept["views"][turn], kept["labels"][turn]), *parts], positions[:0]
    else:
        turn = positions
    parts += _generated(client, inputs, shares)
    data = client.training_data(positions, inputs.get("fixed", {}), parts)
    data |= round_terms(client.worker.job, number, shard.number)
    if taught is not None:
        certain = _LABEL_LOGIT * (data["labels"][len(turn) :, None] == np.arange(len(shares)))
        data["teacher_logits"] = np.concatenate([taught[turn], certain], dtype=np.float32)
    return data


def _generated(client: Client, inputs: Inputs, shares: np.ndarray) -> list[Examples]:
    extra, shard = client.settings.extra_data, client.shard
    is_struggling = client.kept.get(_ACCURACY, 1) < extra.top_up_below
    if (wanted := extra.top_up - (0 if is_struggling else len(shard.own.labels))) <= 0:
        return []
    from lct_tf.models.vae import generate

    labels = rarest_first(np.bincount(shard.own.labels, minlength=len(shares)), shares > 0, wanted)
    random = seeds.generator(client.settings.method.seed, "top-up", inputs["round"], shard.number)
    images = generate(trees.branch(inputs["decoder"], "frozen"), labels, random)
    return [(images.reshape(-1, *client.worker.model.image_shape), labels)]


def _is_sent(path: str) -> bool:
    return path.startswith(("message/", "compact/"))


def script(request: PhoneRequest) -> Writer:
    job, plan, inputs = request.job, request.plan, request.inputs
    method, number = job.config.settings.method, inputs["round"]
    training = Training(job.config.settings.training, method.sends_gradients, inputs["weights"])
    weights = request.publish(training.vector.tobytes())

    def write(own: phone_request.Examples) -> Script:
        assert plan is not None
        drawn = drawn_positions(len(own.rows), method, "draw", number, own.client)
        data = round_terms(job, number, own.client) | {"labels": own.labels[drawn]}
        calls, sends, decode = training.script(request.model, weights, own.rows[drawn], data)
        return Script(calls, sends, lambda totals: plan.upload(inputs["download"], decode(totals)))

    return write


TASK = Task(
    "train",
    "the change to the model's weights, the summed loss, "
    "and the numbers of images and of right answers",
    run,
    spec,
    is_summed=True,
    on_phones=OnPhones("updates", script),
)

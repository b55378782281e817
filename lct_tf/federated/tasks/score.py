"""Counts an exported file's final scores, and checks it against the float model."""

import numpy as np

from lct_tf import trees
from lct_tf.evaluation import subgroups
from lct_tf.evaluation.assessment import Predictions
from lct_tf.evaluation.confidence import apply_rule, split_rule
from lct_tf.evaluation.reliability import COUNTS, count_answers
from lct_tf.export.checks import TALLY, tally
from lct_tf.export.interpreter import (
    DECISION,
    PROBABILITIES,
    REASONS,
    UNSURE,
    Answers,
    PhoneModel,
    output_names,
)
from lct_tf.federated.client import Client, HeldOut
from lct_tf.federated.job import Job
from lct_tf.federated.phone_request import Examples, PhoneRequest, Writer, as_counts
from lct_tf.federated.task import Inputs, OnPhones, Task
from lct_tf.federated.tasks.confidence import held_out_views
from lct_tf.on_device.scripts import Json, call, numbers, outputs
from lct_tf.trees import Arrays


def run(client: Client, inputs: Inputs) -> Arrays:
    held_out, in_float = client.shard.held_out, _float_answers(client, inputs)
    exported = file_answers(client, inputs) or in_float
    scored = in_float if inputs.get("simulate") else exported
    counts = tally(in_float, exported, held_out.labels) | count_answers(*scored, held_out.labels)
    if client.shard.is_simulated:  # Each image's answer may not leave a site.
        if "rule/shift" in inputs["weights"]:  # The threshold is checked against the file's odds.
            counts |= _predictions(scored, held_out).counts()
        return counts | trees.flatten({"scored": scored._asdict()})
    return counts | _outcomes(scored, held_out, client.worker.job)


def predictions(client: Client, inputs: Inputs) -> Predictions:
    answers = file_answers(client, inputs) or _float_answers(client, inputs)
    return _predictions(answers, client.shard.held_out)


def file_answers(client: Client, inputs: Inputs) -> Answers | None:
    """Runs the request's file, if it has one. A site makes its own, of the same `form`."""
    worker, content = client.worker, inputs.get("file")
    if "form" in inputs and not content:
        content = worker.export(inputs["form"], inputs["weights"], inputs["ranges"])
    rows = client.shard.held_out.rows
    return PhoneModel(content).answers(worker.images[rows]) if content else None


def answers_of(logits: np.ndarray, rule: Arrays) -> Answers:
    """Applies a rule's temperature and threshold to the float model's logits."""
    from scipy.special import softmax

    calibrated, chosen = apply_rule(rule, logits.astype(float))
    return Answers(softmax(calibrated, axis=1), chosen, np.zeros((len(chosen), len(REASONS)), bool))


def by_group(found: Predictions, held_out: HeldOut, job: Job) -> dict[str, Predictions]:
    """Splits the predictions by --groups, keyed by position. The last part is the rest."""
    listed = job.config.settings.scoring.group_names
    masks = subgroups.masks(held_out.groups, listed).values() if listed else ()
    return {f"groups/{n}": found.part(mask) for n, mask in enumerate(masks)}


def spec(job: Job, *_: object) -> Arrays:
    none, answers = np.zeros(0, int), answers_of(np.zeros((0, len(job.class_shares))), {})
    counts = tally(answers, answers, none) | count_answers(*answers, none)
    return counts | _outcomes(answers, HeldOut(none, none), job)


def _float_answers(client: Client, inputs: Inputs) -> Answers:
    from lct_tf.export.rule import novelty

    weights, rows = inputs["weights"], client.shard.held_out.rows
    rule = split_rule(weights)[1]
    if "form" not in inputs or not len(rows):  # Only an export has the rule's Gaussians.
        return answers_of(client.worker.logits(weights, rows, inputs.get("simulate")), rule)
    logits, views = held_out_views(client, weights)
    found = answers_of(logits, rule)
    found.unsure[:, 1] = novelty(rule, views)[:, 0] > 1
    return found


def _predictions(answers: Answers, held_out: HeldOut) -> Predictions:
    return Predictions.of_file(*answers[:2], held_out.labels, held_out.patients)


def _outcomes(answers: Answers, held_out: HeldOut, job: Job) -> Arrays:
    found = _predictions(answers, held_out)
    groups = {name: part.counts() for name, part in by_group(found, held_out, job).items()}
    patients = {"patients": np.asarray(len(np.unique(found.patients)))}
    return found.counts() | trees.flatten(groups) | patients


def script(request: PhoneRequest) -> Writer:
    model, form = request.model, request.inputs["form"]
    exported = request.publish(request.inputs["file"])
    names, like = output_names(form, request.rule), spec(request.job)
    shapes = {name: np.shape(each) for name, each in like.items() if name != "patients"}
    answer = outputs("probabilities")
    answer["decision"] = {"output": DECISION if DECISION in names else PROBABILITIES}
    unsure = {"output": UNSURE} if UNSURE in names else numbers([0, 0])
    widen = call(model, "widen", first=answer["probabilities"], second=answer["decision"])
    measuring, in_float = request.measuring(False), outputs("calibrated", "shifted", "novelty")

    def calls(row: Json, label: Json) -> list[Json]:
        return [
            request.apply_rule(),
            *measuring(row),
            call(exported, "infer", image=row),
            *[widen] * (form == "integer"),
            call(model, "check", TALLY, label=label, **in_float, **answer),
            call(model, "count_answers", COUNTS, label=label, unsure=unsure, **answer),
            call(model, "file_logits", [], **outputs("probabilities")),
            request.count_outcomes(label, {"output": "calibrated"}, answer["decision"]),
            request.count_odds(label),
        ]

    def decode(own: Examples, totals: Arrays) -> Arrays:
        counts = as_counts(totals, "binned_confidence", "probability_gap")
        return counts | {"patients": np.asarray(len(own.rows))}

    return request.by_image(shapes, calls, decode)


TASK = Task(
    "score",
    "counts of the float and exported models' answers, histograms of their confidence, the same "
    "for any --group_column, and the number of patients",
    run,
    spec,
    reads="held-out",
    on_phones=OnPhones("scores", script),
)

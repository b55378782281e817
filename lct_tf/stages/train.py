"""Runs the rounds of training, for any algorithm on any backend."""

import dataclasses
import logging
import math

import numpy as np

from lct_tf import trees
from lct_tf.federated.attempts import Shortfall, require, retry
from lct_tf.federated.backend import Answers
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.plan import USUAL_METRICS, RoundPlan, global_weights
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks import train as training
from lct_tf.federated.worker import Worker
from lct_tf.models.pruning import encoder_widths
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.client_store import TEACHER
from lct_tf.runs.metrics import OWN_METRIC, Record
from lct_tf.stages.round_loop import OnClient, run_rounds, who_counted
from lct_tf.stages.run import Run
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


def train(run: Run) -> None:
    if run.has_training_left:
        last = run.config.settings.method.training_rounds
        run_rounds(run, train_round, first_checkpoint(run), last)


def first_checkpoint(run: Run) -> Checkpoint:
    """Sets the clients up for training, and returns what their next round starts from."""
    job, plan = run.training
    run.backend.load(job, plan)
    plan.load(is_client=False)
    if not run.checkpoint or run.rounds_done == job.config.settings.method.solve_first:
        weights = run.latest_weights or run.call(Worker.initial_weights)
        return Checkpoint(run.rounds_done, plan.initial_state(weights), {})
    return dataclasses.replace(run.checkpoint, state=plan.resumed(run.checkpoint.state))


def train_round(run: Run, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
    before, plan = _restructured(run, before)
    title = f"Round {before.round + 1}"
    return retry(title, lambda: _Round(run, plan, before, on_client).attempt())


class _Round:
    """Runs one attempt at a round. Only with remote clients can a round take more than one."""

    def __init__(self, run: Run, plan: RoundPlan, before: Checkpoint, on_client: OnClient) -> None:
        self._run, self._plan, self._before, self._on_client = run, plan, before, on_client
        self._settings, self._backend = run.config.settings, run.backend
        self._number = before.round + 1
        self._has_state = plan.traits.features["stateful"] or self._settings.extra_data.top_up_below
        self._is_sequential = plan.traits.features["sequential"]
        self._counted: dict[int, Arrays] = {}  # Each client's metrics, and the bytes that it sent.
        self._cohort, self._needed = run.backend.cohort(self._number, run.untaught)
        self._sizes = run.backend.partition.client_sizes  # Read last, as phones may have joined.

    def attempt(self) -> tuple[Checkpoint, Record]:
        state, is_sequential = self._before.state, self._is_sequential
        state = state | {path: each for path, each in self._schedule().items() if path in state}
        for clients in [[n] for n in sorted(self._cohort)] if is_sequential else [self._cohort]:
            try:
                state = self._turn(state, clients, 1 if is_sequential else self._needed)
            except Shortfall:
                if not is_sequential:
                    raise
                self._counted.pop(clients[0], None)
        require(len(self._counted), self._needed, self._run.config.client_kind)
        marks = dict.fromkeys(self._counted if self._has_state else (), self._number)
        return Checkpoint(self._number, state, self._before.client_rounds | marks), self._record()

    def _schedule(self) -> Arrays:
        """Returns this round's learning rate, for any algorithm whose server state has it."""
        schedule = self._settings.schedule
        rate = schedule.rate(self._number, self._settings.method.rounds)
        rates = {"scheduled_rate": rate, "rate_factor": rate / schedule.learning_rate}
        return {f"algorithm/{name}": np.asarray(each, np.float32) for name, each in rates.items()}

    def _turn(self, state: Arrays, clients: list[int], needed: int) -> Arrays:
        after, faulty = self._backend.combine(state, self._updates(state, clients, needed), needed)
        self._counted = {n: each for n, each in self._counted.items() if n not in faulty}
        return after

    def _updates(self, state: Arrays, clients: list[int], needed: int) -> Answers:
        plan, settings, weights = self._plan, self._settings, global_weights(state)
        inputs = {"download": plan.open_round(state), "round": self._number}
        inputs |= {"keep_as": self._number, "decoder": self._run.decoder}
        if settings.method.client_runtime == "litert":
            inputs["weights"] = weights
        elif plan.traits.cached_views:
            inputs["fixed"] = {p: each for p, each in weights.items() if p.startswith("frozen/")}
        always = [TEACHER] * (plan.traits.features["taught"])

        def own(client: int) -> Inputs:
            counted = self._before.client_rounds.get(client) if self._has_state else None
            is_new = plan.traits.features["stateful"] and not counted
            recall = {"recall": [counted, *always] if counted else always}
            return recall | ({"weights": weights} if is_new else {})

        asked = self._sizes[self._cohort].sum()
        awaited = 0 if self._is_sequential else needed  # A site that has gone loses its turn.
        for client, update in self._backend.gather(training.TASK, inputs, clients, own, awaited):
            sent = np.asarray(plan.sent_bytes(update))
            self._counted[client] = trees.branch(update, "metrics") | {"sent_bytes": sent}
            self._on_client(self._sizes[client] / asked)
            yield client, update

    def _record(self) -> Record:
        examples, loss, correct, sent = (
            sum(float(each[name]) for each in self._counted.values())
            for name in ("examples", "loss", "correct", "sent_bytes")
        )
        if self._number == 1:  # Before it, clients hand each other any shared images.
            shared = np.round(self._settings.extra_data.shared_fraction * self._sizes).sum()
            sent += shared * math.prod(self._run.config.image_shape)
        record = who_counted(self._run, list(self._counted)) | {"examples": int(examples)}
        if examples:
            record |= {"train_loss": loss / examples, "train_accuracy": correct / examples}
        # An algorithm's own metrics are means over the clients, and over any axes.
        names = {name for each in self._counted.values() for name in each}
        for name in sorted(names - {*USUAL_METRICS, "sent_bytes"}):
            values = [each[name] for each in self._counted.values()]
            record[OWN_METRIC + name] = float(np.mean(values))
        return record | {"uplink_bytes": 0 if self._settings.is_central else int(sent)}


def _restructured(run: Run, before: Checkpoint) -> tuple[Checkpoint, RoundPlan]:
    """Lets the algorithm prune the model, and compiles the round again if its shape changes."""

    def plan_for(weights: Arrays) -> RoundPlan:
        plan = run.backend.plan
        if not plan or encoder_widths(weights) != plan.traits.encoder_widths:
            size = sum(each.size for each in weights.values())
            _log.info("The pruned model has %s parameters.", f"{size:,}")
            job = run.job.fitted_to(weights)
            run.backend.load(job, plan := round_plan(run.engine, job))
        return plan

    plan = plan_for(weights := global_weights(before.state))
    changed = plan.restructure(state=before.state)
    if all(each.shape == weights[path].shape for path, each in changed.items()):
        return before, plan
    plan = plan_for(changed)
    return Checkpoint(before.round, plan.initial_state(changed), {}), plan

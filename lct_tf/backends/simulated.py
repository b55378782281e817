"""Implements the backend whose clients are simulated, on this machine or on a Ray cluster."""

import contextlib
import dataclasses
import functools
import importlib.util
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import seeds, trees
from lct_tf.backends.ray_runner import RayRunner
from lct_tf.data.aliases import with_aliases
from lct_tf.data.dataset import Dataset
from lct_tf.data.loading import resized
from lct_tf.data.partitions import Partition, Share
from lct_tf.data.splits import patient_shares
from lct_tf.data.unlabelled import Unlabelled, load_unlabelled
from lct_tf.errors import InputError
from lct_tf.evaluation.client_scores import score_clients
from lct_tf.federated.backend import Answers, Backend, Own, addressed, is_loaded, scorer_of
from lct_tf.federated.client import HeldOut, Shard
from lct_tf.federated.job import Job
from lct_tf.federated.personal_file import export_personal
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.runner import LocalRunner, Runner, call, count_gpus
from lct_tf.federated.scored import Scored
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import perform
from lct_tf.federated.worker import Worker
from lct_tf.process_pool import available_cores
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution, Settings
from lct_tf.trees import Arrays

_SHARD = 512  # Fixed, so that batches, and so results, do not depend on the number of workers.
_DRAWN_TEST_IMAGES = 1000


@dataclasses.dataclass
class Simulated(Backend):
    runner: Runner
    folder: RunFolder
    dataset: Dataset
    partition: Partition

    def __post_init__(self) -> None:
        self.dataset = with_aliases(self.dataset)

    def load(self, job: Job, plan: RoundPlan | None = None) -> None:
        if not is_loaded(self, job, plan):
            self.job, self.plan = job, plan
            vars(self).pop("_shared", None)
            self.runner.install(Worker, self._dataset_for(job.config).image_file, job, plan)

    def gather(
        self,
        task: Task,
        inputs: Inputs,
        clients: Iterable[int] | None = None,
        own: Own | None = None,
        needed: int | None = None,
    ) -> Answers:
        """Runs a task at each client. Held-out images have no client, so go in fixed shards."""
        if task.reads == "held-out":
            shards = self._held_out(self._rows(inputs["split"]))
            calls: Iterator[tuple[Any, ...]] = ((task.name, each, {}, inputs) for each in shards)
            yield from enumerate(self.runner.map(perform, calls))
            return
        asked = addressed(self, task, inputs, clients, own)
        extra = self._unlabelled() if task.reads == "unlabelled" else {}

        def call_of(client: int) -> tuple[Any, ...]:
            kept = self.folder.client_store(client).recall(asked[client])
            split = inputs.get("split", "test") if task.reads == "both" else ""
            shard = self._shard(client, split)._replace(unlabelled=extra.get(client))
            return task.name, shard, kept, asked[client]

        answers = self.runner.map(perform, map(call_of, asked))
        for client, answer in zip(asked, answers, strict=True):
            yield client, self.folder.client_store(client).keep(asked[client], answer)

    def scores(self, answers: Mapping[int, Arrays], inputs: Inputs) -> dict[str, Any]:
        scored, settings = self.scored(answers, inputs), self.job.config.settings
        # Central training has one client, but scores by the data's own sites are still useful.
        is_natural = settings.partition.partition == "natural" or settings.is_central
        by_client = score_clients(
            scored.exported.chosen, scored.rows, self.dataset, self.partition, is_natural
        )
        scores = scored.scores(scorer_of(self), settings.scoring.group_names)
        return scores | by_client | {"capped_clients": []}

    def scored(self, answers: Mapping[int, Arrays], inputs: Inputs) -> Scored:
        are_local = self.job.config.settings.splits.local_patient_ids
        return Scored.of(answers.values(), self.dataset, self._rows(inputs["split"]), are_local)

    def conclude(self, model: Arrays, answers: Mapping[int, Arrays]) -> None:
        inputs = {"weights": trees.branch(model, "weights"), "split": "test"}
        self.review(answers, inputs, self.folder.local_folder)

    def review(self, answers: Mapping[int, Arrays], inputs: Inputs, folder: Path) -> None:
        """Writes each image's prediction, and the gallery of mistakes."""
        evidence = functools.partial(call, self.runner, Worker.evidence, inputs["weights"])
        self.scored(answers, inputs).review(folder, scorer_of(self).positive, evidence)

    def export_personal(self, client: int, inputs: Inputs, out: Path) -> dict[str, Any]:
        kept = self.folder.client_store(client).recall(inputs)
        return call(self.runner, export_personal, self._shard(client, "test"), kept, inputs, out)

    def _dataset_for(self, config: RunConfig) -> Dataset:
        """Returns the dataset at the job's image size, which may differ for a teacher."""
        if config.image_shape[:2] == self.dataset.image_shape[:2]:
            return self.dataset
        return resized(self.dataset, config.settings.data, config.image_shape[0])

    def _shard(self, client: int, split: str = "") -> Shard:
        own = self.partition.share(client, self.job.config.settings.method.seed)
        shared = [part for giver, part in enumerate(self._shared) if giver != client]
        nothing = HeldOut(own.rows[:0], own.labels[:0])
        test = self._own_held_out(client, split) if split else nothing
        shard = Shard(client, str(self.partition.client_names[client]), own, test, shared)
        if self.job.config.settings.aggregation.epsilon:
            known = bool(self.dataset.patients[own.rows].min() >= 0)
            return shard._replace(privacy_weights=self._privacy_weights[client], has_patients=known)
        return shard

    def _unlabelled(self) -> dict[int, Unlabelled]:
        """Divides the unlabelled images among the clients at random, in proportion to size."""
        settings, partition = self.job.config.settings, self.partition
        if not (folder := settings.extra_data.unlabelled):
            return {}
        held_out = np.r_[partition.validation, partition.test]
        like = self._dataset_for(self.job.config)
        file, rows = load_unlabelled(folder, like, held_out, settings.data.bit_depth)
        rows = seeds.generator(settings.method.seed, "unlabelled").permutation(rows)
        parts = np.split(rows, partition.client_starts[1:-1] * len(rows) // len(partition.train))
        return {client: Unlabelled(file, part) for client, part in enumerate(parts)}

    def _rows(self, split: str) -> np.ndarray:
        partition, site = self.partition, self.held_out_site
        if site is None:
            return getattr(partition, split)
        parts = ("train", "validation", "test") if split == "all" else (split,)
        rows = np.concatenate([getattr(partition, part) for part in parts])
        owner = self.dataset.client_names.index(partition.client_names[site])
        return rows[(self.dataset.clients[rows] == owner) == (split == "all")]

    def _held_out(self, every: np.ndarray) -> Iterator[Shard]:
        nothing = self.partition.share(0, 0).part(np.arange(0))
        for rows in np.split(every, range(_SHARD, len(every), _SHARD)):
            yield Shard(0, "", nothing, HeldOut(rows, self.dataset.labels[rows]))

    def _own_held_out(self, client: int, split: str) -> HeldOut:
        """Returns a client's held-out images, or else a sample weighted to its class mix."""
        dataset, partition, settings = self.dataset, self.partition, self.job.config.settings
        test = getattr(partition, split)
        if settings.partition.partition == "natural" and np.any(dataset.clients[test] >= 0):
            owner = dataset.client_names.index(partition.client_names[client])
            rows = test[dataset.clients[test] == owner]
            return HeldOut(rows, dataset.labels[rows])
        mix = partition.class_counts[client] / partition.client_sizes[client]
        test = seeds.generator(settings.method.seed, "exam").permutation(test)
        wanted = {n: math.ceil(_DRAWN_TEST_IMAGES * mix[n]) for n in np.flatnonzero(mix)}
        by_class = [test[dataset.labels[test] == n][:most] for n, most in wanted.items()]
        rows = np.concatenate(by_class)
        labels = dataset.labels[rows]
        return HeldOut(rows, labels, mix[labels] / np.bincount(labels)[labels])

    @functools.cached_property
    def _privacy_weights(self) -> list[np.ndarray]:
        are_local = self.job.config.settings.splits.local_patient_ids
        weights = patient_shares(self.dataset, self.partition.train, are_local)
        return np.split(weights, self.partition.client_starts[1:-1])

    @functools.cached_property
    def _shared(self) -> list[Share]:
        """Draws what each client gives to all the others, under FedAvg-Share."""
        settings = self.job.config.settings
        fraction, seed = settings.extra_data.shared_fraction, settings.method.seed
        return [
            self.partition.share(n, seed).part(
                seeds.generator(seed, "share", n).permutation(size)[: round(fraction * size)]
            )
            for n, size in enumerate(self.partition.client_sizes if fraction else [])
        ]


def check_runner(execution: Execution) -> None:
    if execution.ray_address and execution.runner != "ray":
        raise InputError("--ray_address goes with --runner=ray.")
    if execution.runner == "ray" and not importlib.util.find_spec("ray"):
        raise InputError("--runner=ray needs Ray: pip install ray")


def running_workers(
    settings: Settings, execution: Execution, trains: bool = False
) -> contextlib.AbstractContextManager[Runner]:
    return contextlib.closing(_runner(settings, execution, trains))


def _runner(settings: Settings, execution: Execution, trains: bool) -> Runner:
    cohort = max(settings.method.cohort_sizes)
    if execution.runner == "ray":
        return RayRunner(execution.ray_address, execution.workers or cohort)
    gpus = count_gpus()
    available = gpus or available_cores()
    if trains and settings.is_central:  # One model, so the cores share each step.
        return LocalRunner(1, threads=execution.workers or available_cores(), gpus=gpus)
    workers = execution.workers or min(available, cohort if trains else available)
    return LocalRunner(workers, gpus=gpus)

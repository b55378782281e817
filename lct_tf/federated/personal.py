"""What each client gets from training alone, from the federation, and from fine-tuning after it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lct_tf import seeds
from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Share
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.plan import global_weights
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker
from lct_tf.settings import CENTRAL, AggregationSettings, ScheduleSettings, Settings
from lct_tf.trees import Arrays

_FINE_TUNING_RATE = 0.1  # Of the run's learning rate.
_DRAWN_IMAGES = 1000


class Exam(NamedTuple):
    """A client's test images, and how much each counts."""

    rows: np.ndarray
    labels: np.ndarray
    worth: np.ndarray


def client_results(
    runner: Runner,
    holdings: Holdings,
    dataset: Dataset,
    weights: Arrays,
    clients: Sequence[int],
    start: Arrays | None = None,
) -> Iterator[dict[str, Any]]:
    """The workers must hold a plan of central training. `start` is what the run began from."""
    settings, partition = holdings.settings, holdings.partition
    method, fine_rate = settings.method, _FINE_TUNING_RATE * settings.schedule.learning_rate
    [untrained] = runner.map(Worker.initial_weights, [(method.seed,)])
    if start and all(start[path].shape == each.shape for path, each in untrained.items()):
        untrained = start
    starts = {
        "alone": (untrained, rates_alone(settings)),
        "federated": (weights, []),
        "personalized": (
            weights,
            _rates(ScheduleSettings(fine_rate, "cosine"), settings.scoring.personalize),
        ),
    }
    exams = (exam_of(client, holdings, dataset) for client in clients)
    calls = (
        (starts, holdings.own(client), partition.class_shares, exam)
        for client, exam in zip(clients, exams, strict=True)
    )
    for client, scores in zip(clients, runner.map(_scores, calls), strict=True):
        name, size = str(partition.client_names[client]), int(partition.client_sizes[client])
        yield {"client": name, "training_images": size} | scores


def exam_of(client: int, holdings: Holdings, dataset: Dataset) -> Exam:
    """Its own test images, or else some of everyone's, weighted to its mix of classes."""
    partition, test = holdings.partition, holdings.partition.test
    if holdings.settings.partition.partition == "natural" and np.any(dataset.clients[test] >= 0):
        owner = dataset.client_names.index(partition.client_names[client])
        rows = test[dataset.clients[test] == owner]
        return Exam(rows, dataset.labels[rows], np.ones(len(rows)))
    mix = partition.class_counts[client] / partition.client_sizes[client]
    test = seeds.generator(holdings.settings.method.seed, "exam").permutation(test)
    rows = np.concatenate(
        [
            test[dataset.labels[test] == n][: math.ceil(_DRAWN_IMAGES * mix[n])]
            for n in np.flatnonzero(mix)
        ]
    )
    labels = dataset.labels[rows]
    return Exam(rows, labels, mix[labels] / np.bincount(labels)[labels])


def _rates(schedule: ScheduleSettings, rounds: int) -> list[float]:
    return [schedule.rate(number, rounds) for number in range(1, rounds + 1)]


def _scores(
    worker: Worker,
    starts: dict[str, tuple[Arrays, list[float]]],
    share: Share,
    class_shares: np.ndarray,
    exam: Exam,
) -> dict[str, float | None]:
    if not len(exam.rows):
        return dict.fromkeys(starts)
    scores = {}
    for name, (weights, rates) in starts.items():
        trained = trained_alone(worker, weights, rates, share, class_shares, name)
        answers = worker.logits(trained, exam.rows).argmax(axis=1)
        scores[name] = float(np.average(answers == exam.labels, weights=exam.worth))
    return dict(scores)


def trained_alone(
    worker: Worker,
    weights: Arrays,
    rates: Sequence[float],
    share: Share,
    class_shares: np.ndarray,
    purpose: str = "alone",
) -> Arrays:
    """After a round at each rate. The worker must hold a plan for `settings_alone`."""
    plan = worker.plan
    state, kept = plan.initial_state(weights), plan.init_client(weights=weights)
    for number, rate in enumerate(rates):
        seed = seeds.stateless_seed(share.noise_seed[0], purpose, number, share.noise_seed[1])
        terms: dict[str, Any] = {
            "learning_rate": rate,
            "class_shares": class_shares,
            "rounds_left": 0,
            "seed": seed,
        }
        upload = worker.train(plan.open_round(state), kept, [share], terms)
        (state, _), kept = plan.close_round(state, [upload.update]), upload.client_state
    return global_weights(state)


def settings_alone(settings: Settings) -> Settings:
    return dataclasses.replace(
        settings,
        method=dataclasses.replace(settings.method, algorithm=CENTRAL),
        # A client's own model should learn the client's skew.
        training=dataclasses.replace(settings.training, prior_shift=False, qat_rounds=0),
        aggregation=AggregationSettings(),
    )


def rates_alone(settings: Settings) -> list[float]:
    """For as many rounds as a client would have taken part in."""
    share = np.mean(settings.method.cohort_sizes) / (settings.partition.clients or 1)
    return _rates(settings.schedule, math.ceil(round(settings.method.rounds * share, 9)))

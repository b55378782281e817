"""Tasks and stages with simulated clients that live in this process."""

import dataclasses

import numpy as np
import pytest

from lct_tf.backends.simulated import Simulated
from lct_tf.errors import DivergenceError
from lct_tf.federated import tasks
from lct_tf.federated.backend import Backend
from lct_tf.federated.client import Client
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import personalize, train
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.folder import RunFolder
from lct_tf.stages.run import Run
from lct_tf.stages.solve_head import solving_round
from lct_tf.stages.train import first_checkpoint, train_round
from tests import toys
from tests.data.samples import table_of
from tests.inline import InlineRunner

pytestmark = pytest.mark.usefixtures("in_one_process")

THREE = toys.partition([20, 40, 4], np.repeat([0, 1, 2], [20, 40, 4]))
NEW_TASK = """
import numpy as np
from lct_tf.federated.task import Task

TASK = Task(
    "brightness",
    "the brightest pixel",
    run=lambda client, inputs: {"most": client.examples()[0].max()},
    spec=lambda job, plan, inputs: {"most": np.uint8(0)},
)
"""


def run_of(folder, images, partition, model=toys.LINEAR, **options):
    options = {"clients": len(partition.client_names), "rounds": 9} | options
    options.setdefault("clients_per_round", options["clients"])
    job = toys.job(model, classes=partition.class_counts.shape[1], **options)
    images = images.reshape(-1, 1, 1, 2)
    dataset = dataclasses.replace(table_of(np.zeros(len(images), int)), image_file=images)
    backend = Simulated(InlineRunner(), RunFolder(folder), dataset, partition)
    backend.load((run := Run(backend.folder, job.config, backend)).job)
    return run


def labels_of(run, number, kept=None, **inputs):
    client = Client(run.backend.runner.worker, run.backend._shard(number), kept or {})
    return train._data(client, {"round": 1, **inputs})["labels"]


def test_a_new_question_takes_one_new_file(tmp_path, monkeypatch):
    (tmp_path / "brightness.py").write_text(NEW_TASK)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    run = run_of(tmp_path, np.arange(128, dtype=np.uint8), THREE)
    answers = dict(run.backend.gather(tasks.registry()["brightness"], {}))
    assert answers == {0: {"most": 39}, 1: {"most": 119}, 2: {"most": 127}}


def test_a_backend_has_six_methods():
    names = {
        name for name, each in vars(Backend).items() if callable(each) or isinstance(each, property)
    }
    assert names == {"load", "gather", "cohort", "combine", "scores", "conclude"}


def test_every_client_gets_the_same_share_of_each_other(tmp_path):
    run = run_of(tmp_path, np.zeros(128, np.uint8), THREE, shared_fraction=0.25)
    counts = [np.bincount(labels_of(run, client)).tolist() for client in range(3)]
    assert counts == [[20, 10, 1], [5, 40, 1], [5, 10, 4]]


def test_generated_labels_level_the_rarest_known_classes():
    labels = train.rarest_first(np.array([5, 0, 2, 0]), np.array([True, True, True, False]), 6)
    assert np.bincount(labels).tolist() == [0, 4, 2]


def test_only_small_or_struggling_clients_are_topped_up(tmp_path):
    shapes = {1: (16 + 3, 1), 2: (1, 1), 3: (1, 2)}
    decoder = {f"frozen/decoder_{n}.kernel": np.ones(shape) for n, shape in shapes.items()}
    decoder |= {f"frozen/decoder_{n}.bias": np.ones(shape[1]) for n, shape in shapes.items()}
    run = run_of(tmp_path, np.zeros(128, np.uint8), THREE, top_up=20, top_up_below=0.5)

    def size(client, accuracy):
        return len(labels_of(run, client, {"last_accuracy": accuracy}, decoder=decoder))

    assert (size(0, 0.9), size(2, 0.9), size(1, 0.4)) == (20, 4 + 16, 40 + 20)


@pytest.mark.parametrize(("threshold", "kept"), [(2.5, "trained"), (200, "solved")])
def test_the_solved_head_is_kept_only_if_it_fits_better(threshold, kept, tmp_path):
    # The outlier drags the solved boundary far from the gap between 2 and 3.
    images = np.uint8([[shade, 0] for shade in (1, 2, 2, 2, 3, 4, 5, 250)])
    run = run_of(tmp_path, images, toys.partition([4, 4], np.repeat([0, 1], 4)))
    state = {
        "algorithm/weights/trainable/head.kernel": np.float32([[-0.5, 0.5], [0, 0]]),
        "algorithm/weights/trainable/head.bias": np.float32([threshold, 0]),
    }

    after, record = solving_round(run, Checkpoint(1, state, {}), lambda share: None)

    assert record["head"] == kept
    assert (threshold in global_weights(after.state)["trainable/head.bias"]) == (kept == "trained")


def test_a_client_that_is_not_finite_counts_as_no_change_only_under_a_guard(tmp_path):
    images, partition = np.uint8([[1, 2]] * 3), toys.partition([1, 1, 1], np.array([1, 1, 1]))

    def after_a_round(broken, **options):
        run = run_of(tmp_path, images, partition, shift=0, mirror=False, **options)
        start, worker = first_checkpoint(run), run.backend.runner.worker
        rates, graph = iter([np.inf if broken else 0.1, 0.1, 0.1]), worker.plan.train
        worker.plan = dataclasses.replace(
            worker.plan,
            train=lambda data, **rest: graph(data=data | {"learning_rate": next(rates)}, **rest),
        )
        return train_round(run, start, lambda share: None)

    (sound, whole), (state, record) = (
        after_a_round(each, aggregator="median") for each in (False, True)
    )
    np.testing.assert_equal(state.state, sound.state)
    assert record["examples"] < whole["examples"]
    with pytest.raises(DivergenceError, match="client 0"):
        after_a_round(True)


def test_a_round_writes_only_the_states_of_its_own_clients(tmp_path):
    partition = toys.partition([2] * 20, np.arange(40) % 2)
    run = run_of(
        tmp_path,
        np.arange(80, dtype=np.uint8),
        partition,
        algorithm="scaffold",
        clients_per_round=3,
        learning_rate=1e-4,
    )
    checkpoint = first_checkpoint(run)
    for number in range(1, 9):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
        checkpoint, _ = train_round(run, checkpoint, lambda share: None)
        written = [p for p in tmp_path.rglob("*.npz") if before.get(p) != p.stat().st_mtime_ns]
        assert [path.name for path in written] == [f"{number}.npz"] * 3
    assert max(len(list(each.iterdir())) for each in run.folder.clients_folder.iterdir()) <= 3


def test_a_client_alone_learns_its_statistics_though_the_run_freezes_them(tmp_path):
    run = run_of(tmp_path, np.full(128, 7, np.uint8), THREE, toys.NORMED, frozen_rounds=9)
    job = personalize.local_job(run.job)
    run.backend.load(job, round_plan("direct", job))
    client = Client(run.backend.runner.worker, run.backend._shard(0), {})
    assert personalize.trained_alone(client, {})["statistics/norm.moving_mean"] == pytest.approx(7)

import contextlib
import importlib.util
import os
import time

import numpy as np
import pytest

from lct_tf import RunError
from lct_tf.federated.runner import LocalRunner, gpu_environment
from lct_tf.federated.sampling import sample_cohort
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings
from tests.isolation import run_isolated


def slow_echo(resident, value, seconds):
    time.sleep(seconds)
    return resident, value


def die(resident):
    os._exit(7)


def test_results_come_in_order_with_bounded_lookahead_until_a_worker_dies():
    taken = []

    def calls():
        for value in range(100):
            taken.append(value)
            yield value, 0.5 * (value == 0)

    with contextlib.closing(LocalRunner(2)) as runner:
        runner.install(str, "resident")
        results = runner.map(slow_echo, calls())
        assert next(results) == ("resident", 0)
        assert len(taken) <= 20
        assert [value for _, value in results] == list(range(1, 100))
        with pytest.raises(RunError, match=r"Worker \d died.*status 7"):
            list(runner.map(die, [()]))


def test_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert [gpu_environment(n, 2)["CUDA_VISIBLE_DEVICES"] for n in range(3)] == ["2", "5", "2"]
    assert gpu_environment(0, 0) == {}


def test_cohorts_cover_the_range_and_all_clients_largest_first():
    sizes = np.arange(1, 21)
    settings = Settings.pick({"clients_per_round": "2-5"})
    cohorts = [sample_cohort(sizes, settings, number) for number in range(200)]
    assert {len(cohort) for cohort in cohorts} == {2, 3, 4, 5}
    assert {client for cohort in cohorts for client in cohort} == set(range(20))
    assert all(cohort == sorted(set(cohort), reverse=True) for cohort in cohorts)
    assert cohorts[7] == sample_cohort(sizes, settings, 7)


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed.")
def test_ray_gives_the_same_bits_even_when_a_node_is_killed(finished_run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps a token there.
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or other tests starve the workers.
    done = run_isolated("tests.federated.two_ray_nodes", tmp_path / "run")
    assert "A Ray worker was lost" in done.stderr
    on_ray, local = (
        RunFolder(run).checkpoints.latest() for run in (tmp_path / "run", finished_run)
    )
    np.testing.assert_equal(vars(on_ray), vars(local))

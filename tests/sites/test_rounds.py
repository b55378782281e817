"""Rounds of a tiny model with sites that misbehave."""

import time

import numpy as np
import pytest

from lct_tf import RunError
from lct_tf.federated import direct
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import global_weights
from lct_tf.federated.program import Program
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.settings import Settings
from lct_tf.sites import soundness, wire
from lct_tf.sites.federation import Sites
from lct_tf.sites.letters import Letter
from tests import toys
from tests.sites.stage import NAMES, Died, attend, coordinator, node_of

SIZES = dict(zip(NAMES, (1, 2, 5), strict=True))
KERNEL = "message/delta/head.kernel"


@pytest.fixture(scope="module")
def plan():
    algorithm = build_algorithm("fedavg", Settings.pick({}).training)
    return direct.compile_plan(Program(algorithm, toys.linear_model))


def update(plan, site, change):
    """As if the site had moved the whole kernel by `change`."""
    size, zero = SIZES[site], plan.zero()
    return zero | {KERNEL: zero[KERNEL] + change * size, "weight": np.float32(size)}


def staged(plan, roll, folder, answers, **options):
    for site, answer in answers.items():
        attend(node_of(folder, site), lambda _, answer=answer: Letter("train", {}, answer()))
    roll.gather(len(answers))
    partition = toys.partition(list(SIZES.values()), np.arange(8) % 2)
    partition.client_names[:] = NAMES
    settings = Settings.pick({"clients": 3, "clients_per_round": 3, **options})
    ones = {"trainable/head.kernel": np.ones((2, 2)), "trainable/head.bias": np.ones(2)}
    start = Checkpoint(0, plan.initial_state(ones), {})
    return Sites(plan, None, settings, partition, roll, {}), start


def moved(checkpoint):
    return global_weights(checkpoint.state)["trainable/head.kernel"][0, 0] - 1


def die():
    raise Died


def test_an_unsound_update_is_left_out_and_named(plan, tmp_path, caplog):
    honest = update(plan, "c", 0.8)
    faults = [
        ("wrong shape", honest | {KERNEL: np.ones((2, 3), np.float32)}),
        ("wrong shape", {name: each for name, each in honest.items() if name != KERNEL}),
        ("not finite", update(plan, "c", np.nan)),
        ("update of an absurd size", update(plan, "c", 1000)),
        ("absurd number of images", honest | {"weight": np.float32(1e9)}),
        ("answer of an absurd size", honest | {"extra": np.zeros(2**21, np.float32)}),
    ]
    sent = iter([*(each for _, each in faults), honest])
    answers = {"a": lambda: update(plan, "a", 0.1), "b": lambda: update(plan, "b", 0.4)}
    with coordinator(tmp_path) as roll:
        sites, start = staged(plan, roll, tmp_path, answers | {"c": lambda: next(sent)})
        for cause, _ in faults:
            caplog.clear()
            after, record = sites.run_round(start)
            assert (record["sites"], moved(after)) == (["a", "b"], pytest.approx(0.9 / 3))
            assert cause in caplog.messages[-1]
            assert caplog.messages[-1].startswith("c ")
        assert moved(sites.run_round(start)[0]) == pytest.approx(4.9 / 8)


def test_a_late_answer_never_counts_and_its_site_returns(plan, tmp_path):
    changes = iter([0.9, 0.1])

    def slow_at_first():
        time.sleep(3 * ((change := next(changes)) > 0.5))
        return update(plan, "c", change)

    answers = {site: lambda site=site: update(plan, site, 0.1) for site in "ab"}
    with coordinator(tmp_path, deadline=2) as roll:
        sites, start = staged(plan, roll, tmp_path, answers | {"c": slow_at_first})
        first, record = sites.run_round(start)
        assert (record["sites"], roll.link.state_of("c")) == (["a", "b"], "late")
        roll.gather(3)
        second, record = sites.run_round(first)
    assert (record["sites"], moved(second)) == (NAMES, pytest.approx(0.2))


@pytest.mark.parametrize("secure_sum", [False, True])
def test_a_dead_site_is_not_waited_for_until_the_deadline(secure_sum, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_SECONDS", 0.3)
    monkeypatch.setattr(wire, "SILENCE_SECONDS", 2)
    answers = {"a": lambda: update(plan, "a", 0.1), "b": lambda: update(plan, "b", 0.4), "c": die}
    with coordinator(tmp_path, deadline=10**4) as roll:
        sites, start = staged(plan, roll, tmp_path, answers, secure_sum=secure_sum)
        after, record = sites.run_round(start)
    assert (record["sites"], moved(after)) == (["a", "b"], pytest.approx(0.3, abs=1e-5))


def test_without_a_quorum_the_run_fails_and_does_not_hang(plan, tmp_path):
    with coordinator(tmp_path) as roll:
        answers = {"a": lambda: update(plan, "a", 0.1), "b": lambda: update(plan, "b", np.inf)}
        sites, start = staged(plan, roll, tmp_path, answers)
        with pytest.raises(RunError, match="Round 1 failed 3 times: 1 of the 2 sites"):
            sites.run_round(start)
        roll.settings = type(roll.settings)(quorum=3, patience=0.1)
        with pytest.raises(RunError, match=r"Fewer than 3 sites are there.*c is invited"):
            sites.run_round(start)
        roll.settings = type(roll.settings)(quorum=3, patience=10**4)
        roll.link.keyring.revoke("c")
        with pytest.raises(RunError, match="c is revoked"):
            sites.run_round(start)


def test_a_secure_sum_widens_its_range_and_never_clips(plan, tmp_path, caplog):
    changes = {"a": 1000, "b": -495, "c": 0}
    answers = {site: lambda site=site: update(plan, site, changes[site]) for site in NAMES}
    with coordinator(tmp_path) as roll:
        sites, start = staged(plan, roll, tmp_path, answers, secure_sum=True)
        assert moved(sites.run_round(start)[0]) == pytest.approx(10 / 8, abs=1e-3)
        assert "beyond the range" in caplog.text
        changes["b"] = 0
        with pytest.raises(RunError, match="would wreck the model"):
            sites.run_round(start)


def test_a_head_that_starts_at_zero_may_move():
    before = {
        "algorithm/weights/trainable/head": np.zeros(2),
        "algorithm/weights/frozen/x": np.ones(2),
    }
    for change, wrecks in (1, False), (100, True):
        after = before | {"algorithm/weights/trainable/head": np.full(2, change)}
        assert soundness.would_wreck(before, after) == wrecks

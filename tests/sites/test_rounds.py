"""Rounds of a tiny model with sites that misbehave."""

import dataclasses
import time

import numpy as np
import pytest

from lct_tf import RunError
from lct_tf.aggregators.compression import compress
from lct_tf.backends.sites import wire
from lct_tf.backends.sites.backend import Sites
from lct_tf.backends.sites.messages import Payload
from lct_tf.federated import direct, validation
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import global_weights
from lct_tf.federated.program import Program
from lct_tf.federated.tasks import feature_sums
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.settings import Settings
from lct_tf.stages.run import Run
from lct_tf.stages.train import train_round
from lct_tf.trees import total
from tests import toys
from tests.sites.stage import NAMES, Died, attend, coordinator, node_of

SIZES = dict(zip(NAMES, (1, 2, 5), strict=True))
KERNEL = "message/delta/head.kernel"


@pytest.fixture(scope="module")
def plan():
    algorithm = build_algorithm("fedavg", Settings.pick({}).training)
    return direct.compile_plan(Program(algorithm, toys.linear_model))


def update(plan, site, change, secure_sum=False):
    """As if the site had moved the whole kernel by `change`."""
    zero, size = plan.upload({}, plan.zero_result), SIZES[site]
    change = np.float32(change * size if secure_sum else change)  # Else the server weighs it.
    return zero | {KERNEL: zero[KERNEL] + change, "weight": np.float32(size)}


def sites_of(manager, folder, answers, **options):
    for site, answer in answers.items():
        attend(node_of(folder, site), lambda _, answer=answer: Payload("train", {}, answer()))
    manager.wait_for(len(answers), NAMES)
    partition = toys.partition(list(SIZES.values()), np.arange(8) % 2)
    partition.client_names[:] = NAMES
    sites = Sites(None, None, manager, partition, {})
    sites.job = toys.job(clients=3, clients_per_round=3, **options)
    return sites


def staged(plan, manager, folder, answers, **options):
    """Returns a function that plays a round, and the checkpoint to start from."""
    sites = sites_of(manager, folder, answers, **options)
    sites.plan = dataclasses.replace(plan, aggregation=sites.job.config.settings.aggregation)
    run = Run(None, dataclasses.replace(sites.job.config, at_sites=True), sites)
    ones = {"trainable/head.kernel": np.ones((2, 2)), "trainable/head.bias": np.ones(2)}
    start = Checkpoint(0, plan.initial_state(ones), {})
    return lambda before: train_round(run, before, lambda share: None), start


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
    with coordinator(tmp_path) as manager:
        play, start = staged(plan, manager, tmp_path, answers | {"c": lambda: next(sent)})
        for cause, _ in faults:
            caplog.clear()
            after, record = play(start)
            assert (record["sites"], moved(after)) == (["a", "b"], pytest.approx(0.9 / 3))
            [said] = [each for each in caplog.messages if each.startswith("c ")]
            assert cause in said
        assert moved(play(start)[0]) == pytest.approx(4.9 / 8)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_packed_update_that_is_not_finite_is_left_out_too(plan, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("lct_tf.aggregators.compression.SMALLEST_COMPRESSED", 4)
    changes = {"a": 0.1, "b": 0.4, "c": np.nan}

    def packed(site):
        return (sent := update(plan, site, changes[site])) | compress({KERNEL: sent[KERNEL]}, 8)

    answers = {site: lambda site=site: packed(site) for site in NAMES}
    with coordinator(tmp_path) as manager:
        play, start = staged(plan, manager, tmp_path, answers, compression_bits=8)
        after, record = play(start)
    assert (record["sites"], moved(after)) == (["a", "b"], pytest.approx(0.9 / 3))
    assert "c sent numbers that are not finite" in caplog.text


def test_a_late_answer_never_counts_and_its_site_returns(plan, tmp_path):
    changes = iter([0.9, 0.1])

    def slow_at_first():
        time.sleep(3 * ((change := next(changes)) > 0.5))
        return update(plan, "c", change)

    answers = {site: lambda site=site: update(plan, site, 0.1) for site in "ab"}
    with coordinator(tmp_path, deadline=2) as manager:
        play, start = staged(plan, manager, tmp_path, answers | {"c": slow_at_first})
        first, record = play(start)
        assert (record["sites"], manager.link.state_of("c")) == (["a", "b"], "late")
        manager.wait_for(3, NAMES)
        second, record = play(first)
    assert (record["sites"], moved(second)) == (NAMES, pytest.approx(0.2))


@pytest.mark.parametrize("secure_sum", [False, True])
def test_a_dead_site_is_not_waited_for_until_the_deadline(secure_sum, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_SECONDS", 0.3)
    monkeypatch.setattr(wire, "SILENCE_SECONDS", 2)
    answers = {
        "a": lambda: update(plan, "a", 0.1, secure_sum),
        "b": lambda: update(plan, "b", 0.4, secure_sum),
        "c": die,
    }
    with coordinator(tmp_path, deadline=10**4) as manager:
        play, start = staged(plan, manager, tmp_path, answers, secure_sum=secure_sum)
        after, record = play(start)
    assert (record["sites"], moved(after)) == (["a", "b"], pytest.approx(0.3, abs=1e-5))


def test_without_a_quorum_the_run_fails_and_does_not_hang(plan, tmp_path):
    with coordinator(tmp_path) as manager:
        answers = {"a": lambda: update(plan, "a", 0.1), "b": lambda: update(plan, "b", np.inf)}
        play, start = staged(plan, manager, tmp_path, answers)
        with pytest.raises(RunError, match="Round 1 failed 3 times: 1 of the 2 sites"):
            play(start)
        manager.settings = type(manager.settings)(quorum=3, patience=0.1)
        with pytest.raises(RunError, match=r"Fewer than 3 sites are there.*c is invited"):
            play(start)
        manager.settings = type(manager.settings)(quorum=3, patience=10**4)
        manager.link.keyring.revoke("c")
        with pytest.raises(RunError, match="c is revoked"):
            play(start)


def test_a_secure_sum_widens_its_range_and_never_clips(plan, tmp_path, caplog):
    changes = {"a": 1000, "b": -495, "c": 0}
    answers = {site: lambda site=site: update(plan, site, changes[site], True) for site in NAMES}
    with coordinator(tmp_path) as manager:
        play, start = staged(plan, manager, tmp_path, answers, secure_sum=True)
        assert moved(play(start)[0]) == pytest.approx(10 / 8, abs=1e-3)
        assert "beyond the range" in caplog.text
        changes["b"] = 0
        with pytest.raises(RunError, match="would wreck the model"):
            play(start)


@pytest.mark.parametrize("scale", [0.1, 1, 300])
def test_sums_of_products_keep_their_precision_in_a_secure_sum(scale, tmp_path):
    random = np.random.RandomState(0)
    features = {site: scale * random.randn(size, 2) for site, size in SIZES.items()}
    own = {
        s: feature_sums._answer(each, np.arange(len(each)) % 2, 2) for s, each in features.items()
    }
    answers = {site: lambda site=site: own[site] for site in NAMES}
    with coordinator(tmp_path) as manager:
        sites = sites_of(manager, tmp_path, answers, secure_sum=True)
        found = total(
            each for _, each in sites.gather(feature_sums.TASK, {"weights": toys.WEIGHTS})
        )
    for name, expected in total(own.values()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4 * np.abs(expected).max())


def test_a_head_that_starts_at_zero_may_move():
    before = {
        "algorithm/weights/trainable/head": np.zeros(2),
        "algorithm/weights/frozen/x": np.ones(2),
    }
    for change, wrecks in (1, False), (100, True):
        after = before | {"algorithm/weights/trainable/head": np.full(2, change)}
        assert validation.is_destructive(before, after) == wrecks

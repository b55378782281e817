import dataclasses

import keras
import numpy as np
import pytest
from scipy.stats import trim_mean

from lct_tf import InputError, RunError
from lct_tf.federated import robust
from lct_tf.federated.plan import global_weights
from lct_tf.federated.sampling import sample_cohort
from lct_tf.settings import AggregationSettings, Settings
from lct_tf.settings.combinations import check_combinations
from tests import toys

PRIVATE = {"noise_multiplier": 2.0, "clipping_norm": 0.5}
ZEROS = {"trainable/head.kernel": np.zeros((64, 64), "f"), "trainable/head.bias": np.zeros(64, "f")}
CHANGES = np.random.RandomState(0).randn(5, 64, 64).astype("f") / 64  # Of norms near 1.


def wide_model():
    pixels = keras.Input((1, 1, 64))
    return keras.Model(pixels, keras.layers.Dense(64, name="head")(keras.layers.Flatten()(pixels)))


def combined(plan, changes, sizes, state=None):
    """The kernel after clients have sent these changes of it, and the bytes of the last."""
    state = state or plan.initial_state(ZEROS)
    download = plan.open_round(state)
    data = toys.client(np.zeros(64), [0], 0, np.full(64, 1 / 64))
    result = plan.train(context=download.context, data=data)
    uploads = [
        plan.upload(
            download, result | {"message/delta/head.kernel": change, "weight": np.float32(size)}
        )
        for change, size in zip(changes, sizes, strict=True)
    ]
    state, metrics = plan.close_round(state, [upload.update for upload in uploads])
    assert metrics["examples"] == len(uploads)
    return global_weights(state)["trainable/head.kernel"], uploads and uploads[-1].sent_bytes


def test_the_median_ignores_sizes_and_a_wild_client(plan_of):
    changes = CHANGES * np.float32([1, 1, 1, 1, 1e6])[:, None, None]
    kernel, _ = combined(
        plan_of("fedavg", wide_model, aggregator="median"), changes, [1, 1, 1, 1, 99]
    )
    np.testing.assert_allclose(kernel, np.median(changes, axis=0), atol=1e-7)


def test_a_client_that_is_not_finite_counts_as_no_change_under_the_median(plan_of):
    plan = plan_of("fedavg", toys.linear_model, aggregator="median")
    broken = toys.CLIENTS[1] | {"learning_rate": np.inf}
    sound, _ = toys.play_round(plan, plan.initial_state(toys.WEIGHTS), toys.CLIENTS[:1] * 3)
    state, metrics = toys.play_round(
        plan, plan.initial_state(toys.WEIGHTS), [broken, *toys.CLIENTS[:1] * 2]
    )
    np.testing.assert_equal(state, sound)
    assert metrics["examples"] == 2


def test_an_aggregator_that_would_cut_nothing_is_refused():
    with pytest.raises(InputError, match="would cut nothing in a round of 2"):
        check_combinations(
            Settings.pick({"aggregator": "median", "clients_per_round": "2-9"}), (8, 8, 1)
        )


@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_order_statistics_match_numpy_and_scipy(count):
    values = np.random.RandomState(count).randn(count, 7)
    median, trimmed = (AggregationSettings(name) for name in ("median", "trimmed"))
    np.testing.assert_allclose(robust.central_value(values, median), np.median(values, axis=0))
    np.testing.assert_allclose(robust.central_value(values, trimmed), trim_mean(values, 0.2))


def test_zeroing_and_clipping_match_numpy(tff_plan_of):
    plan = tff_plan_of("fedavg", wide_model, zeroing_norm=10, clipping_norm=2)
    kernel, _ = combined(plan, [CHANGES[0], 5 * CHANGES[1], 50 * CHANGES[2]], [1, 2, 3])
    expected = (CHANGES[0] + 2 * 2 * CHANGES[1] / np.linalg.norm(CHANGES[1])) / 6
    np.testing.assert_allclose(kernel, expected, atol=1e-7)


def test_compression_rounds_to_its_levels_and_sends_fewer_bytes(tff_plan_of):
    kernel, sent = combined(tff_plan_of("fedavg", wide_model, compression_bits=4), CHANGES[:1], [3])
    low, step = CHANGES[0].min(), np.ptp(CHANGES[0]) / 15
    np.testing.assert_allclose(kernel, low + step * np.round((CHANGES[0] - low) / step), atol=1e-6)
    assert 64 * 64 / 2 < sent < 4 * 64 * 65 / 6


def test_a_secure_sum_gives_the_mean_and_never_clips_silently(tff_plan_of):
    plan, sizes = tff_plan_of("fedavg", wide_model, secure_sum=True), [100, 200, 300, 400, 500]
    kernel, _ = combined(plan, CHANGES, sizes)
    assert 0 < np.abs(kernel - np.average(CHANGES, axis=0, weights=sizes)).max() < 1e-5
    with pytest.raises(RunError, match="too large for --secure_sum"):
        combined(plan, 1e6 * CHANGES, sizes)


def test_a_private_mean_clips_ignores_sizes_and_adds_fresh_noise(tff_plan_of):
    plan = tff_plan_of("fedavg", wide_model, expected_clients=4, **PRIVATE)
    draws = []
    for _ in range(2):  # As after a restart, in a process that has seeded TensorFlow.
        keras.utils.set_random_seed(0)
        plan = dataclasses.replace(plan, update=dataclasses.replace(plan.update))
        draws.append(combined(plan, [], [])[0])
    assert np.std(draws) == pytest.approx(2 * 0.5 / 4, rel=0.1)
    assert abs(np.corrcoef(*np.reshape(draws, (2, -1)))[0, 1]) < 0.1

    direction = CHANGES[0] / np.linalg.norm(CHANGES[0])
    kernel, _ = combined(plan, [100 * direction] * 200, range(200))
    assert np.sum(kernel * direction) == pytest.approx(200 * 0.5 / 4, abs=2)


def test_private_cohorts_are_poisson_and_do_not_follow_the_seed():
    settings = Settings.pick(PRIVATE | {"clients": 200, "clients_per_round": 20})
    sizes = [len(sample_cohort(np.ones(200), settings, 1)) for _ in range(1000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((20, 18), rel=0.3)


@pytest.mark.parametrize(
    ("algorithm", "model", "options", "reason"),
    [
        ("fedavg", toys.batch_norm_model, PRIVATE, "needs --normalization=group"),
        (
            "fedkd",
            toys.linear_model,
            PRIVATE | {"private": toys.linear_model},
            "clients keep state",
        ),
        ("scaffold", toys.linear_model, {"aggregator": "median"}, "also sums 'control'"),
        ("fedkd", toys.linear_model, {"secure_sum": True}, "must decode"),
        ("cwt", toys.linear_model, {"secure_sum": True}, "averages nothing"),
    ],
)
def test_an_algorithm_that_voids_a_guarantee_is_refused(plan_of, algorithm, model, options, reason):
    with pytest.raises(InputError, match=reason):
        plan_of(algorithm, model, **options)


@pytest.mark.parametrize(
    "other",
    [
        {"solve_head": True},
        {"shared_fraction": 0.05},
        {"top_up": 5},
        {"class_weights": "balanced"},
        {"compression_bits": 8},
        {"aggregator": "median"},
        {"clients_per_round": "2-5"},
    ],
)
def test_options_that_void_privacy_are_refused_by_name(other):
    check_combinations(Settings.pick(other), (8, 8, 1))
    with pytest.raises(InputError, match=f"--{next(iter(other))}"):
        check_combinations(Settings.pick(PRIVATE | other), (8, 8, 1))

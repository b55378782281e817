import dataclasses

import keras
import numpy as np
import pytest
from scipy.stats import norm, trim_mean

from lct_tf import RunError
from lct_tf.aggregators import build_aggregator
from lct_tf.aggregators.compression import compress, decompress
from lct_tf.federated import privacy
from lct_tf.federated.plan import MapReducePlan, global_weights
from lct_tf.federated.sampling import sample_cohort
from lct_tf.settings import AggregationSettings, Settings

PRIVATE = {"noise_multiplier": 2.0, "update_clip_norm": 0.5}
ZEROS = {"trainable/head.kernel": np.zeros((64, 64), "f"), "trainable/head.bias": np.zeros(64, "f")}
CHANGES = np.random.RandomState(0).randn(5, 64, 64).astype("f") / 64  # Of norms near 1.


def wide_model():
    pixels = keras.Input((1, 1, 64))
    return keras.Model(pixels, keras.layers.Dense(64, name="head")(keras.layers.Flatten()(pixels)))


def combined(plan, changes, sizes):
    """Returns the kernel after clients have sent these changes of it, and the bytes of the last."""
    download = plan.open_round(state := plan.initial_state(ZEROS))
    results = (
        plan.zero_result | {"message/delta/head.kernel": change, "weight": np.float32(size)}
        for change, size in zip(changes, sizes, strict=True)
    )
    updates = [plan.upload(download, each) for each in results]
    state = plan.close_round(state, (plan.received(state, each) for each in updates))
    return global_weights(state)["trainable/head.kernel"], updates and plan.sent_bytes(updates[-1])


def test_the_median_ignores_sizes_and_a_wild_client(plan_of):
    changes = CHANGES * np.float32([1, 1, 1, 1, 1e6])[:, None, None]
    kernel, _ = combined(
        plan_of("fedavg", wide_model, aggregator="median"), changes, [1, 1, 1, 1, 99]
    )
    np.testing.assert_allclose(kernel, np.median(changes, axis=0), atol=1e-7)


@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_order_statistics_match_numpy_and_scipy(count):
    values = np.random.RandomState(count).randn(count, 7)
    for name, expected in (
        ("median", np.median(values, axis=0)),
        ("trimmed", trim_mean(values, 0.2)),
    ):
        aggregator = build_aggregator(AggregationSettings(name), count)
        updates = [aggregator.encode({"w": each}, 9) for each in values]
        np.testing.assert_allclose(aggregator.reduce(updates, {"w": np.zeros(7)})["w"], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"update_clip_norm": 2},
        {"zeroing_norm": 3},
        {"compression_bits": 6},
        {"secure_sum": True, "update_clip_norm": 2, "zeroing_norm": 3},
        {"noise_multiplier": 1e-9, "update_clip_norm": 2, "expected_clients": 4},
    ],
    ids="+".join,
)
def test_our_aggregators_agree_with_tffs(plans_of, options):
    ours, theirs = plans_of("fedavg", wide_model, **options)
    assert (type(ours) is MapReducePlan, type(theirs) is MapReducePlan) == (False, True)
    changes, sizes = CHANGES * np.float32([0.5, 1, 2.5, 4, 1])[:, None, None], [90, 20, 70, 40, 500]
    kernel, expected = (combined(plan, changes, sizes)[0] for plan in (ours, theirs))
    np.testing.assert_allclose(kernel, expected, atol=2e-5 if "secure_sum" in options else 1e-7)
    assert np.abs(kernel - np.average(changes, axis=0, weights=sizes)).max() > 1e-4


@pytest.mark.parametrize("bits", [1, 3, 6, 8, 13, 16])
def test_compressed_values_take_their_bits_and_are_within_half_a_step(bits):
    arrays = {"large": CHANGES[0, :33, :37], "flat": np.ones(1000, "f"), "small": CHANGES[0, 0]}
    sent = compress(arrays, bits)
    back = decompress(sent, bits, arrays)
    assert sent["large"].nbytes == 8 + -(-33 * 37 * bits // 8)
    half_step = np.ptp(arrays["large"]) / (2**bits - 1) / 2
    np.testing.assert_allclose(back.pop("large"), arrays.pop("large"), atol=half_step + 1e-8)
    np.testing.assert_equal(back, arrays)


def test_zeroing_and_clipping_match_numpy(plan_of):
    plan = plan_of("fedavg", wide_model, zeroing_norm=10, update_clip_norm=2)
    kernel, _ = combined(plan, [CHANGES[0], 5 * CHANGES[1], 50 * CHANGES[2]], [1, 2, 3])
    expected = (CHANGES[0] + 2 * 2 * CHANGES[1] / np.linalg.norm(CHANGES[1])) / 6
    np.testing.assert_allclose(kernel, expected, atol=1e-7)


def test_compression_rounds_to_its_levels_and_sends_fewer_bytes(plan_of):
    kernel, sent = combined(plan_of("fedavg", wide_model, compression_bits=4), CHANGES[:1], [3])
    low, step = CHANGES[0].min(), np.ptp(CHANGES[0]) / 15
    np.testing.assert_allclose(kernel, low + step * np.round((CHANGES[0] - low) / step), atol=1e-6)
    assert 64 * 64 / 2 < sent < 4 * 64 * 65 / 6


def test_tffs_secure_sum_gives_the_mean_and_never_clips_silently(plans_of):
    plan, sizes = plans_of("fedavg", wide_model, secure_sum=True)[1], [100, 200, 300, 400, 500]
    kernel, _ = combined(plan, CHANGES, sizes)
    assert 0 < np.abs(kernel - np.average(CHANGES, axis=0, weights=sizes)).max() < 1e-5
    with pytest.raises(RunError, match="too large for --secure_sum"):
        combined(plan, 1e6 * CHANGES, sizes)


def test_a_private_mean_clips_ignores_sizes_and_adds_fresh_noise(plan_of):
    plan = plan_of("fedavg", wide_model, expected_clients=4, **PRIVATE)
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


def test_epsilon_is_the_gaussian_mechanisms_exact_one_when_everyone_takes_part():
    settings = Settings.pick(PRIVATE | {"clients": 5, "clients_per_round": 5})
    # Four rounds at a multiplier of 2 are one at 1. Balle and Wang (2018) give its curve.
    epsilon = privacy.epsilon(settings, 4)
    delta = norm.cdf(0.5 - epsilon) - np.exp(epsilon) * norm.cdf(-0.5 - epsilon)
    assert 0.98e-5 < delta <= 1e-5

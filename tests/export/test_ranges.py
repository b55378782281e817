import keras
import numpy as np
import pytest

from lct_tf.export import ranges
from lct_tf.export.convert import to_float_model


@pytest.fixture(scope="module")
def float_model():
    pixels = keras.Input((1, 1, 3))
    return to_float_model(keras.Model(pixels, keras.layers.Flatten()(pixels)))


def flat_images(shades):
    return np.uint8(shades).reshape(-1, 1, 1, 1)


def test_clients_extremes_and_moving_averages_by_hand(float_model):
    clients = flat_images([10, 20] * 4 + [0, 120] * 4), flat_images([50, 200] * 2)
    reports = [ranges.measure_extremes(float_model, images) for images in clients]
    assert ranges.widest(reports)[0].tolist() == [0, 200]
    assert ranges.mean_smoothed(reports)[0] == pytest.approx([0.8 * 9 + 10, 0.8 * 30 + 40])


def test_summed_counts_are_the_histogram_of_the_pooled_images(float_model):
    images = flat_images(np.random.RandomState(0).randint(256, size=40))
    bounds = ranges.measure_extremes(float_model, images).overall
    counts = sum(ranges.count_values(float_model, part, bounds)[0] for part in np.split(images, 4))
    np.testing.assert_array_equal(counts, 3 * np.histogram(images, 1024, bounds[0])[0])


def test_percentile_and_omse_ranges_match_the_values_themselves():
    values = np.random.RandomState(0).laplace(size=1_000_000)
    bounds = np.array([values.min(), values.max()])
    counts = np.histogram(values, 1024)[0]
    expected = np.quantile(values, [1e-5, 1 - 1e-5])
    assert ranges.percentile_range(counts, bounds) == pytest.approx(expected, abs=0.2)

    def error(low, high):
        step = (high - low) / 255
        return np.mean((np.round(values.clip(low, high) / step) * step - values) ** 2)

    least = min(error(*bounds * shrink) for shrink in np.linspace(0.4, 1, 13))
    assert error(*ranges.least_error_range(counts, bounds)) < 1.02 * least < error(*bounds)

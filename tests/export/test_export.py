import keras
import numpy as np
import pytest

from lct_tf import RunError
from lct_tf.export.checks import check_int8
from lct_tf.export.convert import convert_to_int8
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.labels import read_labels, with_labels

LABELS = np.arange(100) % 4


@pytest.mark.parametrize("channels", [1, 3])
def test_dim_images_still_give_a_model_of_plain_pixels(channels):
    keras.utils.set_random_seed(0)
    pixels = keras.Input((5, 7, channels))
    features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 64)(pixels))
    model = keras.Model(pixels, keras.layers.Dense(3)(features))
    images = np.random.RandomState(0).randint(20, 60, (32, 5, 7, channels)).astype(np.uint8)

    content = with_labels(convert_to_int8(model, images), ["a", "<b>", "猫"])

    phone = PhoneModel(content)
    assert phone.takes_plain_pixels
    assert read_labels(content) == ["a", "<b>", "猫"]
    expected = np.exp(model(images.astype(np.float32)))
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(phone.probabilities(images), expected, atol=0.03)


def test_a_collapsed_model_fails():
    with pytest.raises(RunError, match="collapsed"):
        check_int8(LABELS, LABELS * 0, LABELS, max_drop=0.05)


def test_a_much_worse_model_fails_and_a_slightly_worse_one_passes():
    def wrong_on(count):
        return np.where(np.arange(100) < count, (LABELS + 1) % 4, LABELS)

    check_int8(LABELS, wrong_on(5), LABELS, max_drop=0.05)
    with pytest.raises(RunError, match=r"94\.00% against 100\.00%"):
        check_int8(LABELS, wrong_on(6), LABELS, max_drop=0.05)

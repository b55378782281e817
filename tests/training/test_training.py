import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from lct_tf.settings import ScheduleSettings, TrainingSettings
from lct_tf.training import optimizers
from lct_tf.training.augmentation import augmented
from lct_tf.training.batches import Batches
from lct_tf.training.losses import client_loss, count_classes


@given(st.integers(1, 40), st.sampled_from([0.01, 0.5, 1, 2.5, 3]), st.integers(1, 16))
def test_batches_pass_over_every_example_once_an_epoch(size, epochs, batch_size):
    batches = Batches(tf.constant(size), epochs, batch_size, tf.constant([1, 2], tf.int64))
    steps = [batches.rows(step).numpy() for step in tf.range(batches.steps)]
    rows = np.concatenate(steps).tolist()

    assert len(rows) == batches.examples == max(1, round(size * epochs))
    assert all(1 <= len(step) <= batch_size for step in steps)
    for start in range(0, len(rows), size):
        one_pass = rows[start : start + size]
        assert len(set(one_pass)) == len(one_pass)


def test_no_batch_is_a_stray_example():
    batches = Batches(tf.constant(65), 1, 64, tf.constant([1, 2], tf.int64))
    assert [len(batches.rows(step)) for step in tf.range(batches.steps)] == [32, 33]


@pytest.mark.parametrize(
    ("ours", "make_theirs"),
    [
        (optimizers.adam(), lambda: keras.optimizers.Adam(0.1)),
        (optimizers.sgd(0.9), lambda: keras.optimizers.SGD(0.1, momentum=0.9)),
    ],
)
def test_optimizers_match_keras(ours, make_theirs):
    theirs, variable = make_theirs(), tf.Variable([1.0, 2.0, 3.0])
    vector, state = variable.numpy(), ours.init(3)
    for gradient in tf.constant([[1.0, -2.0, 0.0], [0.5, 3.0, 1e-3], [-1.0, 1.0, 2.0]]):
        theirs.apply_gradients([(gradient, variable)])
        direction, state = ours.step(gradient, state)
        vector = vector - 0.1 * direction
    np.testing.assert_allclose(vector, variable.numpy(), atol=1e-5)


def losses_at_even_logits(own_labels, shares, **settings):
    training = TrainingSettings(label_smoothing=0, **settings)
    losses = client_loss(training, count_classes(own_labels, 2), tf.constant(shares))
    return losses(tf.zeros([2, 2]), tf.constant([0, 1])).numpy()


def test_balanced_weights_give_each_class_the_same_total():
    losses = losses_at_even_logits([0, 1], [0.2, 0.8], class_weights="balanced")
    assert losses / np.log(2) == pytest.approx([2.5, 0.625])


def test_the_prior_shift_explains_a_clients_own_skew_and_no_other():
    skewed = losses_at_even_logits([0] * 8, [0.5, 0.5], prior_shift=True)
    assert np.exp(-skewed) == pytest.approx([0.9, 0.1])
    typical = losses_at_even_logits([0, 0, 0, 1], [0.75, 0.25], prior_shift=True)
    assert np.exp(-typical) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("mirror", [False, True])
def test_augmentation_gives_every_shifted_crop_and_nothing_else(mirror):
    image = np.arange(4 * 5 * 2, dtype=np.uint8).reshape(4, 5, 2)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "edge")
    crops = [padded[y : y + 4, x : x + 5] for y, x in np.ndindex(3, 3)]
    crops += [crop[:, ::-1] for crop in crops] * mirror
    settings = TrainingSettings(shift=0.25, mirror=mirror)
    batch = augmented(tf.constant(np.stack([image] * 300)), settings, tf.constant([1, 2])).numpy()
    assert {each.tobytes() for each in batch} == {crop.tobytes() for crop in crops}


def test_rotation_and_zoom_move_a_spot_about_the_centre_within_their_limits():
    image = np.zeros((41, 61, 1), np.uint8)
    image[19:22, 41:44] = 255  # 12 pixels right of the centre.
    settings = TrainingSettings(rotate=30, zoom=0.2)
    batch = augmented(tf.constant(np.stack([image] * 300)), settings, tf.constant([1, 2])).numpy()
    places = np.arange(61) - 30 + 1j * (np.arange(41)[:, None] - 20)
    spots = np.array([np.average(places, weights=each[..., 0]) for each in batch])
    angles, distances = np.angle(spots, deg=True), np.abs(spots)
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=1)
    assert (distances.min(), distances.max()) == pytest.approx((12 / 1.2, 12 / 0.8), abs=0.2)


def test_cosine_decay_by_hand():
    schedule = ScheduleSettings(learning_rate=2, schedule="cosine")
    assert [schedule.rate(number, 3) for number in (1, 2, 3)] == pytest.approx([2, 1.5, 0.5])


def test_neither_smoothing_nor_an_absent_class_takes_part_in_the_prior_shift():
    nobody_has_1 = losses_at_even_logits([0] * 8, [1.0, 0.0], prior_shift=True)
    assert np.exp(-nobody_has_1) == pytest.approx([0.5, 0.5])
    training = TrainingSettings(label_smoothing=0.2, prior_shift=True)
    losses = client_loss(training, tf.constant([8.0, 0.0]), tf.constant([0.5, 0.5]))
    [loss] = losses(tf.zeros([1, 2]), tf.constant([0])).numpy()
    assert loss == pytest.approx(-0.8 * np.log(0.9) - 0.2 * np.log(0.5))


def test_warm_up_and_step_decay_by_hand():
    warmed = ScheduleSettings(learning_rate=6, schedule="cosine", warmup_rounds=2)
    assert [warmed.rate(number, 5) for number in range(1, 6)] == pytest.approx([2, 4, 6, 4.5, 1.5])
    stepped = ScheduleSettings(learning_rate=4, schedule="step", decay_every=2)
    assert [stepped.rate(number, 5) for number in range(1, 6)] == [4, 4, 2, 2, 1]
    held = ScheduleSettings(6.0, "trapezoid", warmup_rounds=1)
    assert [held.rate(number, 5) for number in range(1, 6)] == pytest.approx([3, 6, 6, 4, 2])

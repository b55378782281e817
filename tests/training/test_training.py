import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from lct_tf.training import optimizers
from lct_tf.training.batches import Batches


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

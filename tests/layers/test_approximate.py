import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from lct_tf.layers import approximate


@pytest.mark.parametrize(
    ("kind", "ranks"),
    [
        (approximate.Linformer, (2, 12, 24)),
        (approximate.Nystrom, (2, 12, 24)),
        (approximate.Performer, (8, 256, 16384)),
    ],
)
def test_attention_approaches_the_exact_one_as_the_rank_grows(kind, ranks, monkeypatch):
    monkeypatch.setattr(approximate.Nystrom, "inverse_steps", 12)
    queries, keys, values = np.float32(np.random.RandomState(0).randn(3, 2, 2, 24, 8))
    queries, keys = 0.6 * queries / 8**0.5, 0.6 * keys
    exact = softmax(queries @ keys.swapaxes(2, 3), axis=-1) @ values
    errors = []
    for rank in ranks:
        (layer := kind(rank, width=16, heads=2)).build(tf.TensorShape([None, 24, 16]))
        mixed = layer._mix(*map(tf.constant, (queries, keys, values))).numpy()
        errors.append(np.linalg.norm(mixed - exact) / np.linalg.norm(exact))
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.03

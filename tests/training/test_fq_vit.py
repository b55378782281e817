import keras
import numpy as np
import pytest
import tensorflow as tf

from lct_tf.federated.worker import Worker
from lct_tf.layers.normalization import LayerNorm
from lct_tf.training import fq_vit
from lct_tf.training.fake_quantization import quantized_call
from tests import toys


def test_each_probability_becomes_the_nearest_power_of_two():
    scores = tf.math.log([[0.55, 0.22, 0.13, 0.1, 1e-6]])
    assert fq_vit.log_int_softmax(scores).numpy().tolist() == [[1 / 2, 1 / 4, 1 / 8, 1 / 8, 0]]


def test_a_quiet_channel_gets_a_finer_step_on_its_way_into_layer_norm():
    rows = tf.constant([[255.0, 0.3], [0.0, 1.1], [100.4, 2.0]])
    rounded = np.array([[255, 0.25], [0, 1.125], [100, 2]])
    assert fq_vit.power_of_two_rounded(rows).numpy() == pytest.approx(rounded)

    rows = tf.concat([rows, rows[:, 1:] * 0], axis=1)
    model = keras.Model(inputs := keras.Input((3,)), LayerNorm()(inputs))
    simulated = quantized_call(model, 8, rows, False, fq_vit.FQ_VIT).numpy()
    assert simulated == pytest.approx(model(np.c_[rounded, [0, 0, 0]]).numpy(), abs=1e-5)


def test_a_worker_simulates_the_scheme_that_is_asked_for():
    images = np.random.RandomState(0).randint(256, size=(4, 8, 8, 1), dtype=np.uint8)
    worker = Worker(images, toys.job("vit-lite-1/4", (8, 8, 1), 3), None)
    exact = worker.logits(weights := worker.initial_weights(), np.arange(4))
    errors = [
        np.abs(worker.logits(weights, np.arange(4), scheme) - exact).mean()
        for scheme in ("int8", "fq-vit", "int4")
    ]
    assert 0 < errors[0] < min(errors[1:])


def test_four_bits_leave_sixteen_levels():
    model = keras.Model(inputs := keras.Input((1,)), keras.layers.Dense(1)(inputs))
    ramp = tf.linspace(0.0, 1.0, 200)[:, None]
    assert len(np.unique(quantized_call(model, 4, ramp, False).numpy().round(5))) == 16

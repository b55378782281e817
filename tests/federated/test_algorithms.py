import keras
import numpy as np
import pytest

from lct_tf.federated.plan import global_weights
from lct_tf.models.network import Network
from lct_tf.trees import branch
from tests import toys
from tests.toys import BIAS, CLIENTS, KERNEL, WEIGHTS


def test_fedavg_matches_numpy(plan_of):
    plan = plan_of("fedavg", toys.linear_model, optimizer="sgd", local_epochs=2)
    state, metrics = toys.play_round(plan, plan.initial_state(WEIGHTS), CLIENTS)

    kernels, biases = [], []
    for data in CLIENTS:
        kernel, bias = KERNEL, BIAS
        for _ in range(2):
            kernel_gradient, bias_gradient = toys.linear_gradients(kernel, bias, data, 0.1)
            kernel, bias = kernel - 0.5 * kernel_gradient, bias - 0.5 * bias_gradient
        kernels.append(kernel)
        biases.append(bias)
    for name, local in ("kernel", kernels), ("bias", biases):
        expected = np.average(local, axis=0, weights=[1, 3])
        np.testing.assert_allclose(global_weights(state)[f"trainable/head.{name}"], expected, 1e-5)
    assert metrics["examples"] == 8


def test_class_weights_scale_the_gradient_and_metrics_count_hits(plan_of):
    training = {"optimizer": "sgd", "label_smoothing": 0}
    plan = plan_of("fedavg", toys.linear_model, class_weights="3,0", **training)
    state, metrics = toys.play_round(plan, plan.initial_state(WEIGHTS), CLIENTS[1:])
    # Of three examples one has class 0 and the weight 3, so the step is that example's alone.
    gradient, _ = toys.linear_gradients(KERNEL, BIAS, toys.client([2, 2], [0]))
    np.testing.assert_allclose(
        global_weights(state)["trainable/head.kernel"], KERNEL - 0.5 * gradient, 1e-5
    )
    assert metrics["correct"] == 1


def test_batch_norm_means_of_0_and_10_average_to_5(plan_of):
    plan = plan_of("fedavg", toys.batch_norm_model)
    state = plan.initial_state(Network(toys.batch_norm_model()).arrays())
    state, _ = toys.play_round(plan, state, [toys.client([v, v], [0, 1]) for v in (0, 10)])
    assert global_weights(state)["statistics/norm.moving_mean"].tolist() == [5]


def test_frozen_rounds_train_with_the_global_statistics_and_leave_them(plan_of):
    plan = plan_of("fedavg", toys.batch_norm_model, optimizer="sgd", frozen_rounds=1)
    weights = {
        path: np.zeros_like(a) for path, a in Network(toys.batch_norm_model()).arrays().items()
    }
    weights["trainable/norm.gamma"][0], weights["statistics/norm.moving_variance"][0] = 1, 4
    for rounds_left, mean, feature in (1, 10, 0), (0, 0, 10 / 2):
        clients = [toys.client([10, 10], [0, 0]) | {"rounds_left": rounds_left}]
        after = global_weights(toys.play_round(plan, plan.initial_state(weights), clients)[0])
        assert after["statistics/norm.moving_mean"] == mean
        assert after["trainable/head.kernel"][0, 0] == pytest.approx(0.5 * 0.45 * feature, abs=1e-3)


def test_kerass_own_dropout_differs_from_client_to_client(plan_of):
    def model():
        pixels = keras.Input((1, 1, 64))
        kept = keras.layers.Dropout(0.5)(keras.layers.Flatten()(pixels))
        return keras.Model(pixels, keras.layers.Dense(2, name="head")(kept))

    plan = plan_of("fedavg", model, optimizer="sgd")
    download = plan.open_round(plan.initial_state(Network(model()).arrays()))
    clients = (toys.client([1] * 64, [0]) | {"seed": np.array([seed, 0])} for seed in (1, 2))
    results = [plan.train(context=branch(download, "context"), data=data) for data in clients]
    first, second = (each["message/delta/head.kernel"] == 0 for each in results)
    assert np.any(first != second)


def test_central_training_keeps_its_optimizer_between_epochs(plan_of):
    plan = plan_of("central", toys.linear_model, optimizer="sgd", momentum=0.9)
    state, kept = plan.initial_state(WEIGHTS), [plan.init_client(weights=WEIGHTS)]
    kernel, bias, kernel_velocity, bias_velocity = KERNEL, BIAS, 0, 0
    for _ in range(3):
        state, _ = toys.play_round(plan, state, CLIENTS[1:], kept)
        kernel_gradient, bias_gradient = toys.linear_gradients(kernel, bias, CLIENTS[1], 0.1)
        kernel_velocity = 0.9 * kernel_velocity + kernel_gradient
        bias_velocity = 0.9 * bias_velocity + bias_gradient
        kernel, bias = kernel - 0.5 * kernel_velocity, bias - 0.5 * bias_velocity
    np.testing.assert_allclose(global_weights(state)["trainable/head.kernel"], kernel, 1e-5)


def test_only_the_last_rounds_train_on_rounded_weights_and_inputs(plan_of):
    plan = plan_of("fedavg", toys.linear_model, optimizer="sgd", qat_rounds=2)
    data = toys.client([[3, 0], [0, 1], [2, 7]], [1, 1, 0])
    rounded = np.round(KERNEL / (0.3 / 127)) * (0.3 / 127)
    inputs = np.round(data["images"] / (7 / 255)) * (7 / 255)
    for rounds_left, kernel, images in (2, KERNEL, data["images"]), (1, rounded, inputs):
        clients = [data | {"rounds_left": rounds_left}]
        state, _ = toys.play_round(plan, plan.initial_state(WEIGHTS), clients)
        gradient, _ = toys.linear_gradients(kernel, BIAS, data | {"images": images}, 0.1)
        np.testing.assert_allclose(
            global_weights(state)["trainable/head.kernel"], KERNEL - 0.5 * gradient, atol=1e-6
        )


def test_server_momentum_clipping_and_decay_match_numpy(plan_of):
    training = {
        "optimizer": "sgd",
        "label_smoothing": 0,
        "grad_clip_norm": 0.1,
        "weight_decay": 0.2,
    }
    plan = plan_of("fedavgm", toys.linear_model, server_momentum=0.5, **training)
    state = plan.initial_state(WEIGHTS)
    kernel, bias, kernel_velocity, bias_velocity = KERNEL, BIAS, 0, 0
    for _ in range(3):
        state, _ = toys.play_round(plan, state, CLIENTS[1:])
        kernel_gradient, bias_gradient = toys.linear_gradients(kernel, bias, CLIENTS[1])
        scale = 0.1 / np.linalg.norm([*kernel_gradient.ravel(), *bias_gradient])
        assert scale < 1
        kernel_velocity = 0.5 * kernel_velocity - 0.5 * (scale * kernel_gradient + 0.2 * kernel)
        bias_velocity = 0.5 * bias_velocity - 0.5 * scale * bias_gradient
        kernel, bias = kernel + kernel_velocity, bias + bias_velocity
    np.testing.assert_allclose(global_weights(state)["trainable/head.kernel"], kernel, atol=1e-6)


def test_a_layer_that_is_not_trainable_is_frozen_whatever_its_name(plan_of):
    def model():
        pixels = keras.Input((1, 1, 2))
        features = keras.layers.Dense(3, name="mine", trainable=False)(
            keras.layers.Flatten()(pixels)
        )
        features = keras.layers.BatchNormalization(name="fixed", trainable=False)(features)
        features = keras.layers.BatchNormalization(name="live")(features)
        return keras.Model(pixels, keras.layers.Dense(2, name="head")(features))

    plan, before = plan_of("fedavg", model), Network(model()).arrays()
    after = global_weights(toys.play_round(plan, plan.initial_state(before), CLIENTS)[0])
    assert {name.split(".")[0] for name in branch(after, "frozen")} == {"mine", "fixed"}
    assert set(branch(after, "statistics")) == {"live.moving_mean", "live.moving_variance"}
    np.testing.assert_equal(branch(after, "frozen"), branch(before, "frozen"))
    assert not [path for path in plan.zero_result if "mine" in path or "fixed" in path]

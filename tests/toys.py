"""Models small enough to follow by hand, and a round without workers."""

import keras
import numpy as np

from lct_tf.layers.compat import BatchNorm


def linear_model():
    """Two pixels to two logits."""
    pixels = keras.Input((1, 1, 2))
    return keras.Model(pixels, keras.layers.Dense(2, name="head")(keras.layers.Flatten()(pixels)))


def batch_norm_model():
    """Without momentum, the moving statistics are those of the last batch."""
    pixels = keras.Input((1, 1, 1))
    features = keras.layers.Flatten()(BatchNorm(momentum=0.0, name="norm")(pixels))
    return keras.Model(pixels, keras.layers.Dense(2, name="head")(features))


def client(pixels, labels, learning_rate=0.5, class_shares=(0.5, 0.5)):
    return {
        "images": np.array(pixels, np.uint8).reshape(len(labels), 1, 1, -1),
        "labels": np.array(labels, np.int32),
        "seed": np.array([0, 0]),
        "learning_rate": learning_rate,
        "class_shares": class_shares,
        "rounds_left": 0,
    }


def play_round(plan, state, clients):
    download = plan.open_round(state)
    return plan.close_round(state, (plan.work(download, {}, data).update for data in clients))


def linear_gradients(kernel, bias, data, smoothing=0.0):
    """The gradient of the mean cross-entropy of `linear_model`, in NumPy."""
    inputs = data["images"].reshape(len(data["labels"]), -1).astype(float)
    scores = np.exp(inputs @ kernel + bias)
    targets = np.eye(2)[data["labels"]] * (1 - smoothing) + smoothing / 2
    errors = (scores / scores.sum(axis=1, keepdims=True) - targets) / len(inputs)
    return inputs.T @ errors, errors.sum(axis=0)

"""Runs the example of docs/api.md on digits in the shape of EMNIST, and prints its outcome."""

import collections
import json
import random
import re
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from sklearn.datasets import load_digits

import tff_pipelines
from lct_tf import InputError


def writers(rows):
    digits = load_digits()
    pixels = 1 - tf.image.resize(digits.images[..., None] / 16, (28, 28)).numpy()[..., 0]
    labels = digits.target.astype(np.int32)
    return tff.simulation.datasets.TestClientData(
        {
            f"f{n:04}": collections.OrderedDict(label=labels[own], pixels=pixels[own])
            for n, own in enumerate(np.array_split(rows, 20))
        }
    )


def unnamed():
    layers = keras.layers.Flatten(), keras.layers.Dense(8, "relu"), keras.layers.Dense(10)
    return keras.Sequential([keras.Input((28, 28, 1)), *layers])


def moved(algorithm, client, **options):
    """Returns how far one round moves a layer, with the process and its first state."""
    process = tff_pipelines.build_process(unnamed, algorithm, **options)
    after, *_ = process.next(before := process.initialize(), [client])
    old, new = (each["algorithm"]["weights"]["trainable"] for each in (before, after))
    kernel = tff_pipelines.set_weights(unnamed(), after).get_weights()[2]
    assert np.array_equal(kernel, new["dense_1.kernel"])
    return float(np.linalg.norm(kernel - old["dense_1.kernel"])), process, before


random.seed(0)
order = np.random.RandomState(0).permutation(1797)
tff.simulation.datasets.emnist.load_data = lambda: (writers(order[:1400]), writers(order[1400:]))
page = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
[example] = (
    each for each in re.findall(r"(?s)```python\n(.*?)```", page) if "process.next" in each
)
exec(example, scope := {})

data = scope["train"].create_tf_dataset_for_client("f0000")
small, process, state = moved("muon", data, learning_rate=1e-4)
large, *_ = moved("muon", {"data": data, "learning_rate": 0.1})
try:
    process.next(state, [data.map(lambda each: (each["pixels"][:8], each["label"]))])
except InputError as error:
    refusal = str(error)
outcome = {"lines": len(example.splitlines()), "steps": [small, large], "refusal": refusal}
print(json.dumps(outcome | {"exported": scope["exported"], "accuracy": scope["accuracy"]}))

"""Plays two rounds of a small LCT as a process, on TFF's own runtime and under both engines.

Run it isolated.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow_federated as tff

import tff_pipelines
from lct_tf import trees
from lct_tf.federated import direct
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import global_weights
from lct_tf.federated.program import Program
from lct_tf.layers import Encoder, SeqPool, Tokenizer
from lct_tf.settings import TrainingSettings
from tests import toys
from tff_pipelines import compiler

TRAINING = {"optimizer": "sgd", "batch_size": 8, "local_epochs": 1.5}


def small_lct():
    pixels = keras.Input((8, 8, 1))
    tokenizer = Tokenizer((8,), width=8, bottleneck_width=4, bottleneck_strides=(2,), name="t")
    tokens = Encoder(8, 2, 8, name="e")(tokenizer(keras.layers.Rescaling(1 / 255)(pixels)))
    return keras.Model(pixels, keras.layers.Dense(3, name="h")(SeqPool(name="p")(tokens)))


# Seeded, with small steps: at larger ones this tiny model magnifies rounding a hundredfold.
keras.utils.set_random_seed(0)
random = np.random.RandomState(0)
clients = [
    {
        "images": random.randint(256, size=(size, 8, 8, 1)).astype(np.uint8),
        "labels": random.randint(3, size=size).astype(np.int32),
        "seed": np.array([size, 1]),
        "learning_rate": np.float32(0.002),
        "class_shares": np.float32([1, 1, 1]) / 3,
        "rounds_left": np.int32(0),
    }
    for size in (20, 11, 6)
]

inputs = [{"data": data, "state": {}} for data in clients]


def listening_ports():
    tables = [path for path in map(Path, ["/proc/net/tcp", "/proc/net/tcp6"]) if path.exists()]
    return sum(row.split()[3] == "0A" for path in tables for row in path.read_text().splitlines())


def two_rounds(state, clients):
    state, _, _ = process.next(state, clients)
    return process.next(state, clients)


def record(name, result):
    state, client_states, metrics = result
    outcomes[name] = global_weights(trees.flatten(state))
    outcomes["metrics"][name] = metrics
    outcomes["ports"][name] = listening_ports()
    assert client_states == [{}] * len(clients)


process = tff_pipelines.build_process(small_lct, **TRAINING)
initial = process.initialize()
outcomes = {"initial": global_weights(trees.flatten(initial)), "metrics": {}, "ports": {}}
record("process", two_rounds(initial, inputs))
composed = tff.federated_computation(two_rounds, *process.next.type_signature.parameter)
record("composed", composed(initial, clients=inputs))

# A computation that has nothing of ours is left to TFF, which starts its runtime for it.
assert tff.tensorflow.computation(lambda: 7)() == 7
outcomes["ports"]["foreign"] = listening_ports()
tff.backends.native.set_sync_local_cpp_execution_context()
record("runtime", two_rounds(initial, inputs))

program = Program(build_algorithm("fedavg", TrainingSettings(**TRAINING)), small_lct)
for name, engine in ("tff", compiler), ("direct", direct):
    plan = engine.compile_plan(program)
    state = plan.initial_state(outcomes["initial"])
    for _ in range(2):
        state, _ = toys.play_round(plan, state, clients)
    outcomes[name] = global_weights(state)

np.savez(sys.argv[1], **trees.flatten(outcomes))

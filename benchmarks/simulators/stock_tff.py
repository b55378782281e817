"""TFF's own FedAvg on its own runtime, which opens a port: run it only in a network namespace."""

import time

import keras
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from benchmarks.simulators.load import Load, report

if __name__ == "__main__":
    load = Load.from_arguments()
    datasets = [
        tf.data.Dataset.from_tensor_slices((images.astype(np.float32), labels)).batch(
            load.batch_size
        )
        for images, labels in load.clients()
    ]
    process = tff.learning.algorithms.build_weighted_fed_avg(
        lambda: tff.learning.models.from_keras_model(
            load.model(),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            datasets[0].element_spec,
        ),
        client_optimizer_fn=tff.learning.optimizers.build_adam(load.learning_rate),
    )
    state, ends = process.initialize(), []
    for _ in range(load.rounds):
        state = process.next(state, datasets).state
        ends.append(time.perf_counter())
    report(load.rate(ends))

"""Flower's simulation, tuned: an actor a core, each with one thread and a resident model."""

import functools
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from benchmarks.simulators.load import Load, report


@functools.cache
def resident_trainer(load: Load) -> Callable[[list[np.ndarray], int], tuple[list[np.ndarray], int]]:
    import keras

    model, clients = load.model(), load.clients()
    loss = keras.losses.CategoricalCrossentropy(
        from_logits=True, label_smoothing=load.label_smoothing
    )
    one_hot = np.eye(model.output_shape[-1], dtype=np.float32)
    model.compile(keras.optimizers.Adam(load.learning_rate), loss, jit_compile=False)
    model.optimizer.build(model.trainable_variables)
    fresh = [variable.numpy() for variable in model.optimizer.variables]

    def train(weights: list[np.ndarray], client: int) -> tuple[list[np.ndarray], int]:
        images, labels = clients[client]
        model.set_weights(weights)
        model.optimizer.set_weights(fresh)
        for _ in range(load.local_epochs):
            order = np.random.permutation(len(labels))
            for rows in np.split(order, range(load.batch_size, len(order), load.batch_size)):
                # `fit` is slower.
                model.train_on_batch(images[rows].astype(np.float32), one_hot[labels[rows]])
        return model.get_weights(), len(labels)

    return train


def simulate(load: Load) -> None:
    client_app, server_app, count = ClientApp(), ServerApp(), len(load.clients())

    @client_app.train()
    def train(message: Message, context: Context) -> Message:
        weights = message.content["arrays"].to_numpy_ndarrays()
        weights, size = resident_trainer(load)(weights, context.node_config["partition-id"])
        reply = {"arrays": ArrayRecord(weights), "metrics": MetricRecord({"num-examples": size})}
        return Message(RecordDict(reply), reply_to=message)

    @server_app.main()
    def serve(grid: Grid, context: Context) -> None:
        ends: list[float] = []

        def after_round(number: int, arrays: ArrayRecord) -> None:
            ends.append(time.perf_counter())
            if load.is_race and number:
                report(load.accuracy(arrays.to_numpy_ndarrays()))

        result = FedAvg(
            fraction_evaluate=0, min_train_nodes=count, min_available_nodes=count
        ).start(
            grid,
            ArrayRecord(load.model().get_weights()),
            load.rounds,
            evaluate_fn=after_round,
        )
        # Flower also finishes if all clients fail.
        if len(result.train_metrics_clientapp) == load.rounds and not load.is_race:
            report(load.rate(ends))

    resources: Any = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server_app, client_app, count, backend_config=resources)


if __name__ == "__main__":
    # Under its own name, so that actors import the cached trainer instead of getting a copy.
    from benchmarks.simulators import tuned_flower

    os.environ["PYTHONPATH"] = os.getcwd()
    tuned_flower.simulate(Load.from_arguments())

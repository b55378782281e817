"""A Keras app as Flower's users write it. `plain_flower` copies it into an app folder."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

import lct_tf

EXAMPLES = 32
client_app = ClientApp()
server_app = ServerApp()  # `flwr run` does not see names in a tuple assignment.


def compiled_model() -> Any:
    model = lct_tf.build_model("lct-fast", image_size=28, channels=1, classes=2)
    import keras

    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@client_app.train()
def train(message: Message, context: Context) -> Message:
    model, random = compiled_model(), np.random.default_rng()
    model.set_weights(message.content["arrays"].to_numpy_ndarrays())
    images = random.integers(256, size=(EXAMPLES, 28, 28, 1)).astype(np.float32)
    labels = random.integers(2, size=EXAMPLES)
    start = time.perf_counter()
    model.fit(images, labels, batch_size=EXAMPLES, verbose=0)  # Tracing counts as training.
    metrics = MetricRecord({"num-examples": EXAMPLES, "seconds": time.perf_counter() - start})
    reply = {"arrays": ArrayRecord(model.get_weights()), "metrics": metrics}
    return Message(RecordDict(reply), reply_to=message)


@server_app.main()
def serve(grid: Grid, context: Context) -> None:
    sites, rounds = int(context.run_config["sites"]), int(context.run_config["rounds"])
    ends: list[float] = []
    longest: list[float] = []

    def note_longest(replies: list[RecordDict], weighted_by: str) -> MetricRecord:
        if len(replies) == sites:
            seconds: list[Any] = [reply["metrics"]["seconds"] for reply in replies]
            longest.append(max(seconds))
        return MetricRecord()

    weights = ArrayRecord(compiled_model().get_weights())
    while len(list(grid.get_node_ids())) < sites:  # Joining is no part of the first round.
        time.sleep(0.5)
    FedAvg(
        fraction_evaluate=0,
        min_train_nodes=sites,
        min_available_nodes=sites,
        train_metrics_aggr_fn=note_longest,
    ).start(grid, weights, rounds, evaluate_fn=lambda *_: ends.append(time.perf_counter()))
    if len(longest) == rounds:  # Flower also finishes if sites fail.
        overheads = np.diff(ends) - longest
        Path(str(context.run_config["result"])).write_text(json.dumps(overheads.tolist()))

import math

import numpy as np
from lct_experiments.text import describe_result

import lct_tf
from lct_tf.api.training import trained_run
from lct_tf.runs.folder import RunFolder


def test_a_two_round_run_exports_and_can_be_started_from(tmp_path, in_one_process):
    options = {"recipe": "fast-1", "clients": 3, "local_epochs": 0.3}  # Its BatchNorm still lags.
    short = lct_tf.federate(rounds=2, out=tmp_path / "short", **options)

    assert short.test_accuracy > 0.8
    assert short.int8_agreement > 0.95
    assert short.exports["int8"]["xnnpack_partitions"] == 1
    assert short.int8_bytes < 1.05 * 275_000  # The size of a well-trained one.

    onward = {"start": str(short.folder), "rounds": 1, "out": tmp_path / "next"}
    with trained_run(options | onward) as run:
        assert run.folder.metrics.read()[0]["train_loss"] < 2 * math.log(10)
    solved = np.vstack(lct_tf.load_model(short.folder).get_layer("head").get_weights())
    with np.load(run.folder.start_file) as start:
        scaled = np.vstack([start["trainable/head.kernel"], start["trainable/head.bias"]])
    np.testing.assert_allclose(scaled / scaled.std(), solved / solved.std(), atol=1e-4)


def test_the_default_recipe_learns_from_clients_of_five_images(tmp_path, in_one_process):
    result = lct_tf.federate(clients=300, partition="iid", rounds=30, local_epochs=1, out=tmp_path)

    assert result.int8_accuracy > 0.85
    assert result.exports["int8"]["xnnpack_partitions"] == 1
    for share, is_said in (0.9, True), (1.1, False):
        int8 = result.exports["int8"]
        assert int8["float32_latency_seconds"] > 0
        int8["float32_latency_seconds"] = share * int8["latency_seconds"]
        (folder := RunFolder(tmp_path)).save_json(folder.exports_file, {"int8": int8})
        assert ("float32 takes 10% less time" in describe_result(result)) == is_said

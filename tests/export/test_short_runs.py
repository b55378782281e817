import math

import numpy as np

import lct_tf
from lct_tf.api.training import trained_run
from lct_tf.runs.folder import RunFolder


def test_a_two_round_run_exports_and_can_be_started_from(finished_run, tmp_path, in_one_process):
    options = {"clients": 3, "local_epochs": 0.3}
    short = lct_tf.federate(rounds=2, out=tmp_path / "short", **options)

    assert short.test_accuracy > 0.8
    assert short.int8_agreement > 0.95
    assert short.exports["int8"]["xnnpack_partitions"] == 1
    assert short.int8_bytes < 1.05 * RunFolder(finished_run).model_file.stat().st_size

    onward = {"start": str(short.folder), "rounds": 1, "out": tmp_path / "next"}
    with trained_run(options | onward) as run:
        assert run.folder.metrics.read()[0]["train_loss"] < 2 * math.log(10)
    solved = np.vstack(lct_tf.load_model(short.folder).get_layer("head").get_weights())
    with np.load(run.folder.start_file) as start:
        scaled = np.vstack([start["trainable/head.kernel"], start["trainable/head.bias"]])
    np.testing.assert_allclose(scaled / scaled.std(), solved / solved.std(), atol=1e-4)

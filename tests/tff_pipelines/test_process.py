import importlib.util

import numpy as np
import pytest

from lct_tf.trees import branch
from tests.isolation import run_isolated

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow_federated"), reason="No TFF here."
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("three_ways") / "outcomes.npz"
    run_isolated("tests.tff_pipelines.three_ways", path)
    return dict(np.load(path))


@pytest.mark.parametrize("name", ["process", "composed", "tff", "direct"])
def test_the_weights_are_those_of_tffs_own_runtime(stored, name):
    ours, runtime = branch(stored, name), branch(stored, "runtime")
    kernel = "trainable/t.conv_1.conv.kernel"
    assert np.abs(runtime[kernel] - stored[f"initial/{kernel}"]).max() > 1e-3
    assert ours.keys() == runtime.keys()
    assert max(np.abs(ours[path] - runtime[path]).max() for path in runtime) < 1e-5


def test_the_metrics_are_those_of_tffs_own_runtime(stored):
    runtime = {name: float(each) for name, each in branch(stored, "metrics/runtime").items()}
    assert runtime["examples"] > 0
    ours = {name: float(each) for name, each in branch(stored, "metrics/process").items()}
    assert ours == pytest.approx(runtime, rel=1e-5)


def test_the_process_opens_no_port_where_tffs_runtime_does(stored):
    ports = branch(stored, "ports")
    assert (ports["process"], ports["composed"]) == (0, 0)
    assert ports["foreign"] > 0
    assert ports["runtime"] > 0

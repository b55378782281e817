import importlib.util

import numpy as np
import pytest

from lct_tf.trees import branch
from tests.isolation import run_isolated


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow_federated"), reason="No TFF here.")
def test_both_engines_agree_with_tffs_own_runtime(tmp_path):
    run_isolated("tests.tff_pipelines.three_ways", tmp_path / "weights.npz")
    stored = dict(np.load(tmp_path / "weights.npz"))
    runtime = branch(stored, "runtime")

    def distance(name):
        assert branch(stored, name).keys() == runtime.keys()
        return max(np.abs(stored[f"{name}/{path}"] - runtime[path]).max() for path in runtime)

    print({name: distance(name) for name in ("initial", "tff", "direct")})
    kernel = "trainable/t.conv_1.conv.kernel"
    assert np.abs(runtime[kernel] - stored[f"initial/{kernel}"]).max() > 1e-3
    assert distance("tff") < 1e-5
    assert distance("direct") < 1e-5

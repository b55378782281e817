"""A researcher's own loop: datasets as clients, the weights in Keras, and a checked int8 file."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from lct_tf.api.model_file import read_model_file

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow_federated"), reason="No TFF here."
)


def test_the_documented_loop_learns_and_exports(tmp_path):
    script = Path(__file__).with_name("own_loop.py")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    outcome = json.loads(done.stdout.splitlines()[-1])

    assert outcome["lines"] < 30
    assert outcome["accuracy"] > 0.9
    assert outcome["exported"]["float_accuracy"] == pytest.approx(outcome["accuracy"])
    assert outcome["exported"]["int8_accuracy"] == pytest.approx(outcome["accuracy"], abs=0.011)
    file = read_model_file(tmp_path / outcome["exported"]["model_file"])
    assert file.class_names == list("0123456789")
    assert file.model.quantized_layers > 0
    assert outcome["steps"][1] > 100 * outcome["steps"][0] > 0, "Muon ignores learning_rate."
    assert "takes images of the shape (28, 28, 1)" in outcome["refusal"]

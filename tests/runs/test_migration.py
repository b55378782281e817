"""Format 1 kept a user's frozen weights among BatchNorm's statistics."""

import json

import numpy as np
import pytest

import lct_tf
from lct_tf import files, pipeline, trees
from lct_tf.api.training import trained_run
from lct_tf.runs.folder import RunFolder

FROZEN = """
import keras

def build(shape, classes):
    pixels = keras.Input(shape)
    flat = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(pixels))
    features = keras.layers.Dense(16, "relu", trainable=False, name="backbone")(flat)
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features))
"""


def as_format_1(folder):
    checkpoint = folder.checkpoints.latest()
    state = {p.replace("/frozen/", "/statistics/"): each for p, each in checkpoint.state.items()}
    assert state.keys() != checkpoint.state.keys()
    arrays = trees.flatten({"server": state}) | {"round": checkpoint.round}
    files.write_arrays(folder.checkpoints.path_of(checkpoint.round), arrays)
    stored = json.loads(folder.config_file.read_text())
    folder.save_json(folder.config_file, stored | {"format_version": 1})


@pytest.mark.usefixtures("in_one_process")
@pytest.mark.parametrize("rounds", [1, 2])
def test_it_is_trained_further_and_personalized_like_one_of_today(tmp_path, monkeypatch, rounds):
    monkeypatch.setattr(pipeline, "export", lambda run: None)
    (code := tmp_path / "frozen.py").write_text(FROZEN)
    options = {"model": f"{code}:build", "clients": 2, "schedule": "constant", "solve_head": False}
    options |= {"local_epochs": 0.2, "rounds": 1}
    old, new = RunFolder(tmp_path / "old"), RunFolder(tmp_path / "new")
    for folder in old, new:
        with trained_run(options | {"out": str(folder.path)}):
            pass
    as_format_1(old)

    for folder in old, new:
        lct_tf.federate(**options | {"rounds": rounds}, personalize=1, out=folder.path)

    assert len(old.personal()) == 2
    assert old.personal() == new.personal()
    np.testing.assert_equal(*(lct_tf.load_model(each.path).get_weights() for each in (old, new)))

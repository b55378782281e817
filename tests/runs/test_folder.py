import json

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError
from lct_tf.api.configuration import configure
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.folder import RunFolder


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    checkpoints = RunFolder(tmp_path).checkpoints
    for number in 1, 2, 3:
        checkpoints.save(Checkpoint(number, {"a/b": np.array(number)}, {7: {"c/d": np.ones(2)}}))
    older, newest = sorted((tmp_path / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:100])

    np.testing.assert_equal(
        vars(checkpoints.latest()),
        {"round": 2, "state": {"a/b": 2}, "client_states": {7: {"c/d": np.ones(2)}}},
    )
    older.write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        checkpoints.latest()


def test_metrics_rewind_past_a_torn_line(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"round": 1}\n{"round": 2}\n{"rou')
    metrics = RunFolder(tmp_path).metrics
    metrics.rewind(1)
    metrics.append({"round": 2, "again": True})
    assert metrics.read() == [{"round": 1}, {"round": 2, "again": True}]


def test_a_newer_format_is_refused(run_copy):
    config = json.loads((run_copy / "config.json").read_text())
    (run_copy / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        lct_tf.report_run(run_copy)


@pytest.mark.parametrize("name", ["config.json", "result.json"])
def test_someone_elses_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=name):
        lct_tf.federate(out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_decaying_run_cannot_be_extended():
    [change] = configure({"rounds": 3})[0].changes_to(configure({"rounds": 4})[0])
    assert change.startswith("--rounds was 3 and is now 4 (cosine decay")


def test_a_run_keeps_the_defaults_that_it_began_with(run_copy):
    stored = json.loads((run_copy / "config.json").read_text())
    stored["settings"]["label_smoothing"] = 0.25  # As if an earlier release had this default.
    (run_copy / "config.json").write_text(json.dumps(stored))
    earlier = RunFolder(run_copy).config()
    config, _ = configure(
        {name: stored["settings"][name] for name in stored["given"]}, RunFolder(run_copy)
    )
    assert config == earlier

"""Stored results that were damaged, edited or deleted."""

import hashlib
import json
import shutil
import zipfile

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.federated import compilation
from lct_tf.federated.job import Job
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.folder import RunFolder
from tests.commands import SHORT_OPTIONS

BEST_BY = "validation_balanced_accuracy"


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero(path):
    content, middle = bytearray(path.read_bytes()), path.stat().st_size // 2
    content[middle : middle + 4096] = bytes(len(content[middle : middle + 4096]))
    path.write_bytes(content)


def delete(path):
    path.unlink()


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_copies(run):
    """Leaves the folder as the first release wrote it."""
    shutil.rmtree(run / "copies", ignore_errors=True)


def results(run):
    return {path.name: path.read_bytes() for path in run.iterdir() if path.is_file()}


@pytest.mark.parametrize("damage", [truncate, zero, delete])
def test_no_earlier_round_stands_in_for_the_last(run_copy, in_one_process, damage):
    damage(run_copy / "checkpoints/round-0000006.npz")
    before = results(run_copy)

    for use in lct_tf.load_model, lct_tf.export_run, lct_tf.evaluate_run:
        with pytest.raises(InputError, match=r"round-0000006\.npz is damaged or missing"):
            use(run_copy)

    assert results(run_copy) == before


def test_a_deleted_checkpoint_is_missed_without_a_result_too(run_copy, tmp_path, in_one_process):
    drop_copies(run_copy)
    delete(run_copy / "result.json")
    delete(run_copy / "checkpoints/round-0000006.npz")
    with pytest.raises(InputError, match=r"round-0000006\.npz is damaged or missing"):
        lct_tf.federate(start=run_copy, rounds=1, out=tmp_path / "next")


def test_a_round_that_is_logged_but_not_yet_saved_is_no_damage(run_copy):
    folder = RunFolder(run_copy)
    folder.metrics.append(folder.metrics.read()[-1] | {"round": 7})
    assert folder.kept_checkpoint().round == 6


@pytest.fixture
def best_run(run_copy):
    """A folder that keeps round 2 of 6 as its best."""
    drop_copies(run_copy)
    folder, log = RunFolder(run_copy), run_copy / "metrics.jsonl"
    settings = json.loads(folder.config_file.read_text())["settings"]
    edit(folder.config_file, settings=settings | {"keep": "best"})
    records = [each | {BEST_BY: float(each["round"] == 2)} for each in folder.metrics.read()]
    log.write_text("".join(json.dumps(each) + "\n" for each in records))
    folder.checkpoints.save_best(Checkpoint(2, {"a": np.arange(9999)}, {}))
    return folder


@pytest.mark.parametrize("damage", [truncate, zero, delete])
def test_no_other_round_stands_in_for_the_best(best_run, damage):
    assert best_run.kept_checkpoint().round == 2
    damage(best_run.path / "checkpoints/best.npz")
    with pytest.raises(InputError, match=r"best\.npz, which held round 2, is damaged or missing"):
        lct_tf.load_model(best_run.path)


def test_resuming_without_the_log_keeps_the_best_round(tmp_path, in_one_process):
    from lct_tf.api.training import trained_run

    options = {"model": "vit-lite-1/4", "algorithm": "fedavg", "keep": "best", "clients": 1}
    options |= {"local_epochs": 1.0, "schedule": "constant", "out": tmp_path}
    with trained_run(options | {"rounds": 1}):
        pass
    folder = RunFolder(tmp_path)
    first, [record] = folder.checkpoints.latest(), folder.metrics.read()
    wrecked = {name: array * 0 for name, array in first.state.items()}  # So round 2 is the worse.
    folder.checkpoints.save(Checkpoint(1, wrecked, {}))
    delete(tmp_path / "metrics.jsonl")

    with trained_run(options | {"rounds": 2}):
        pass

    np.testing.assert_equal(folder.kept_checkpoint().state, first.state)
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0]) == record


def test_edited_and_deleted_files_are_exported_as_they_were(run_copy, in_one_process):
    before = results(run_copy)
    delete(run_copy / "metrics.jsonl")
    edit(run_copy / "result.json", test_accuracy=0.1234)
    (run_copy / "exports.json").write_text("[]")
    truncate(run_copy / "scores.json")

    assert lct_tf.report_run(run_copy).read_text().count("12.34%") == 0
    lct_tf.export_run(run_copy)

    for name in "metrics.jsonl", "result.json", "model_int8.tflite":
        assert (run_copy / name).read_bytes() == before[name]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.jsonl", None),
        ("metrics.jsonl", '[1]\n{"round": "one"}\n'),
        ("metrics.jsonl", "".join(f'{{"round": {n}}}\n' for n in range(1, 7))),
        ("result.json", None),
        ("result.json", "[1]"),
        ("result.json", '{"rounds": 6, "kept_round": 6, "test_accuracy": 1}'),
        ("scores.json", '{"accuracy": "good"}'),
        ("exports.json", '{"int8": 1}'),
    ],
    ids=lambda value: str(value)[:14],
)
def test_without_a_copy_an_edited_file_is_named(run_copy, name, content):
    drop_copies(run_copy)
    delete(run_copy / name)
    if content:
        (run_copy / name).write_text(content)
    before = results(run_copy)
    with pytest.raises(InputError, match=name):
        lct_tf.report_run(run_copy)
    assert results(run_copy) == before


def test_weights_are_not_read_under_an_edited_configuration(run_copy):
    edit(run_copy / "config.json", class_names=list("9876543210"))
    with pytest.raises(InputError, match=r"config\.json was changed: this run's class_names"):
        lct_tf.load_model(run_copy)


def test_a_private_run_without_its_ledger_is_refused(run_copy):
    drop_copies(run_copy)
    settings = json.loads((run_copy / "config.json").read_text())["settings"]
    edit(
        run_copy / "config.json", settings=settings | {"noise_multiplier": 1, "update_clip_norm": 1}
    )
    with pytest.raises(InputError, match=r"privacy\.json was changed or removed"):
        lct_tf.report_run(run_copy)


def test_a_damaged_model_file_is_refused_wherever_it_is(run_copy, tmp_path, in_one_process):
    zero(run_copy / "model_int8.tflite")
    elsewhere = shutil.copy(run_copy / "model_int8.tflite", tmp_path / "mine.tflite")
    with pytest.raises(InputError, match="fails its checksum"):
        lct_tf.predict(elsewhere, [])
    with pytest.raises(InputError, match="fails its checksum"):
        lct_tf.evaluate_run(run_copy)


def test_a_model_file_without_a_checksum_goes_by_its_golden_answers(run_copy):
    model, golden = run_copy / "model_int8.tflite", run_copy / "model_int8.golden.json"
    with zipfile.ZipFile(model, "a") as archive:
        archive.comment = b""
    edit(golden, model_sha256=hashlib.sha256(model.read_bytes()).hexdigest())
    assert lct_tf.predict(model, []) == []
    zero(model)
    with pytest.raises(InputError, match="is damaged, or is not the model"):
        lct_tf.predict(model, [])


def test_a_damaged_plan_is_compiled_again(tmp_path, monkeypatch):
    class Compiler:
        close = start = __init__ = lambda *_: None
        result = staticmethod(lambda: "plan " + np.random.RandomState(0).bytes(9999).hex())

    config = configure(SHORT_OPTIONS)[0]
    monkeypatch.setenv("LCT_CACHE", str(tmp_path))
    monkeypatch.setattr(compilation, "Child", Compiler)
    monkeypatch.setattr(compilation.RoundPlan, "from_json", str)
    compilation.round_plan("direct", Job(config, []))
    [stored] = (tmp_path / "plans").iterdir()
    zero(stored)
    assert compilation.round_plan("direct", Job(config, [])) == Compiler.result()


def test_only_our_own_partial_files_are_deleted(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    theirs = ".thesis.docx.partial", ".thesis.docx.12.partial", "checkpoints/.mine.npz.3.partial"
    for name in *theirs, ".result.json.12.partial", "checkpoints/.best.npz.3.partial":
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="holds checkpoints but no run"):
        lct_tf.federate(out=tmp_path)
    assert set(tmp_path.rglob("*.partial")) == {tmp_path / name for name in theirs}

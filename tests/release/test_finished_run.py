"""Each command works from a run that a release finished, and prints the JSON keys that it did."""

import json

import pytest

import lct_tf
from tests.release.commands import lct_json
from tests.release.outputs import arguments, keys, missing
from tests.release.recordings import RELEASES, read_json, recorded_names
from tests.release.runs import RUNS
from tests.release.weights import assert_same_model


@pytest.fixture(params=RELEASES)
def recording(request, recording_of):
    return recording_of(request.param)


def where_recorded(command):
    """Limits a test to the releases for which the output of `command` was recorded."""
    releases = [release for release in RELEASES if command in RUNS[release].commands.split()]
    return pytest.mark.parametrize("recording", releases, indirect=True)


@pytest.fixture
def printed(recording, tmp_path):
    """Runs a command, and gives what it prints now and what it printed then."""

    def run(command):
        ours = lct_json(*arguments(command, recording, tmp_path))
        theirs = recording.expected("printed")[command]
        assert missing(keys(theirs), keys(ours)) == []
        return ours, theirs

    return run


def assert_same(ours, theirs, *names):
    assert {name: ours[name] for name in names} == {name: theirs[name] for name in names}


def assert_same_defaults(recording, command, run, given):
    """Checks the defaults that no recipe decides, wherever config.json keeps them."""
    stored = {}
    json.loads((run / "config.json").read_bytes(), object_hook=stored.update)
    flags = recording.expected("flags")[command]
    theirs = read_json(recording.run("finished") / "config.json")["settings"]
    stored |= {"clipping_norm": stored["update_clip_norm"]}  # CHANGELOG.md has the new name.
    names = [name for name in theirs if "default" in flags.get(name, {}) and name not in given]
    assert len(names) > 10
    assert {name: stored[name] for name in names} == {
        name: flags[name]["default"] for name in names
    }


def test_load_model_gives_the_same_weights(recording):
    assert_same_model(recording.run("finished"), recording.weights_file("finished"))


def test_predict_gives_the_same_answers(recording, printed):
    ours, theirs = printed("predict")
    assert ours == [
        each | {k: pytest.approx(v, abs=0.02) for k, v in old.items()}
        for each, old in zip(ours, theirs, strict=True)
    ]
    model_file = recording.run("finished") / "model_int8.tflite"
    assert lct_tf.predict(model_file, [each["file"] for each in ours]) == ours


def test_evaluate_gives_the_same_scores(printed):
    ours, theirs = printed("evaluate")
    assert_same(ours, theirs, "split", "kept_round", "class_names", "examples")
    assert ours["float_accuracy"] == pytest.approx(theirs["accuracy"])
    if "int8_sensitivity" in theirs:  # The matrix was the float model's, and is the int8 file's.
        positives, negatives = map(sum, theirs["confusion"])
        found = round(theirs["int8_sensitivity"] * positives)
        cleared = round(theirs["int8_specificity"] * negatives)
        assert ours["confusion"] == [[found, positives - found], [negatives - cleared, cleared]]
    else:
        assert_same(ours, theirs, "confusion")


def test_export_writes_a_model_that_gives_the_same_answers(recording, printed, tmp_path):
    ours, theirs = printed("export")
    assert_same(ours, theirs, "rounds", "kept_round", "examples_trained")
    # Before format 3, `test_accuracy` was the float model's. It is now the int8 file's.
    assert ours["float_accuracy"] == theirs["test_accuracy"]
    assert ours["test_accuracy"] == theirs["int8_accuracy"]
    theirs = recording.expected("printed")["predict"]
    ours = lct_tf.predict(tmp_path / "run" / "model_int8.tflite", [each["file"] for each in theirs])
    assert [each["label"] for each in ours] == [each["label"] for each in theirs]


def test_report_writes_the_page(recording, printed, tmp_path):
    accuracy = read_json(recording.run("finished") / "result.json")["test_accuracy"]
    ours, _ = printed("report")
    assert ours == [str(page := lct_tf.report_run(tmp_path / "run"))]
    assert f"{accuracy:.2%}" in page.read_text("utf-8") or f"{accuracy:.1%}" in page.read_text(
        "utf-8"
    )


def test_a_new_run_starts_from_it(recording, printed, tmp_path, in_one_process):
    ours, theirs = printed("train")
    assert ours["test_accuracy"] > theirs["test_accuracy"] - 0.15
    assert_same_defaults(recording, "train", tmp_path / "out", ["dataset"])


@where_recorded("federate")
def test_a_new_run_takes_it_as_teacher(recording, printed, tmp_path):
    assert_same(*printed("federate"), "rounds", "kept_round", "engine")
    assert_same_defaults(recording, "federate", tmp_path / "out", ["dataset"])


@where_recorded("compare")
def test_compare_takes_it_as_teacher(printed, in_one_process):
    assert_same(*printed("compare"), "seeds")


@where_recorded("reproduce")
def test_reproduce_estimates_a_flagfile(printed):
    assert_same(*printed("reproduce"), "title", "short")


def test_data_describes_the_same_images(recording, printed):
    ours, theirs = printed("data")
    assert_same(ours, theirs, "image_shape", "class_names", "client_names", "skipped")
    assert lct_tf.describe_data(dataset=recording.finished_data, clients=3) == ours


@pytest.mark.parametrize("release", [release for release, _ in recorded_names("partition")])
def test_a_partition_file_deals_the_same_images(recording_of, release):
    recording = recording_of(release)
    ours = lct_tf.describe_data(
        dataset=recording.finished_data, partition_file=recording.folder / "partition.json"
    )
    names = "client_names", "client_class_counts", "val_examples", "test_examples"
    assert_same(ours, recording.expected("partition"), *names)


@where_recorded("models")
def test_models_counts_the_same(printed):
    [ours], [theirs] = printed("models")
    assert_same(ours, theirs, "name", "parameters", "macs")

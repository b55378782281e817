import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf.runs.folder import RunFolder
from tests.commands import SHORT_RUN, lct, lct_json
from tests.data.samples import load, save_pictures


def held_out_digits(run):
    dataset, rows = load("digits"), RunFolder(run).partition().test
    return dataset.image_file.map()[rows], dataset.labels[rows]


def test_help_loads_no_heavy_library():
    program = "from lct_experiments import lct; import sys; lct.main(); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True).split()
    assert "federate" in words
    assert not {"numpy", "tensorflow"} & set(words)


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    save_pictures(tmp_path, [f"{name}/{n}.png" for n in range(10) for name in ("rosé", "red")])
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert r"ros\xe9" in lct("data", f"--dataset={tmp_path}", "--clients=2", env=ascii_only).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("federat", "Did you mean federate?"),
        ("federate --round=3", "Did you mean --rounds?"),
        ("federate --rounds=x", "--rounds=x is not a whole number"),
        ("federate --rounds=0", "--rounds must be at least 1"),
        ("federate --beta=nan", "--beta must be a finite number"),
        ("federate --partition=even", "--partition must be one of"),
        ("federate --model=lct-3/3", "--model must be one of"),
        ("federate --algorithm=central", "--algorithm must be one of"),
        ("federate --clients_per_round=5-2", "a rising range"),
        ("federate --clients_per_round=11", "more than the 10 clients"),
        ("federate --dataset=no/such.npz", "no such file"),
        ("federate --flagfile=missing", "missing"),
        ("federate --out=/dev/null/run", "Cannot use /dev/null/run"),
        ("federate --class_weights=1,2", "each of 10 classes"),
        ("federate --keep=best --validation_fraction=0", "needs a validation split"),
        ("federate --labels=none.csv", "--labels=none.csv: there is no such file"),
        ("data --save=labels.csv", "must be the name of a .npz file"),
        ("report ~nobody-at-all", "is not a run folder"),
        ("federate digits more", "Unexpected 'more'"),
        ("train --rounds=3", "no flag --rounds"),
        ("federate --format=int4", "--format takes int8, integer, float16, float32, not 'int4'"),
        (
            "federate --client_runtime=litert --dropout=0.1",
            "cannot go with --dropout: LiteRT has no",
        ),
        ("federate --noise_multiplier=1", "needs --update_clip_norm"),
        ("federate --aggregator=median --secure_sum", "--secure_sum cannot go with --aggregator"),
        ("federate --aggregator=median --solve_head", "--aggregator cannot go with --solve_head"),
        ("federate --model=none.py:build", "none.py: No such file"),
        ("compare a:mu=x", "In the setting 'a': --mu must be a finite number"),
        ("compare a: b:model=big", "In the setting 'b': --model must be one of"),
        ("federate --algorithm=moon --algorithm_options=mu=x", "mu must be a finite number"),
        ("compare fedavg", "write it as 'name: option=value"),
        ("export", "--run is needed"),
        ("evaluate --run=nowhere", "nowhere is not a run folder"),
        ("predict --model_file=none.tflite a.png", "Cannot read none.tflite"),
        ("predict --model_file=/dev/null a.png", "is not a TFLite"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_writes_nothing(tmp_path, arguments, message):
    done = lct(*arguments.split(), status=2, cwd=tmp_path)
    assert message in done.stderr.splitlines()[-1]
    assert not done.stdout
    assert "tensorflow/" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_models_counts_in_a_process_that_has_not_loaded_tensorflow():
    expected = [{"name": "lct-1/1", "parameters": 213_707, "macs": 32_154_880}]
    assert lct_json("models", "--model=lct-1/1") == expected


def test_federate_learns_quietly_and_says_where_things_are(finished_run):
    result = json.loads((finished_run / "result.json").read_text())
    records = RunFolder(finished_run).metrics.read()

    assert result["test_accuracy"] > 0.5
    assert records[-1]["train_accuracy"] > 0.5
    assert abs(result["int8_accuracy"] - result["test_accuracy"]) < 0.05
    assert result["int8_bytes"] == (finished_run / "model_int8.tflite").stat().st_size < 300_000
    assert [record["round"] for record in records] == [1, 2, 3, 4, 5, 6]
    parameters = lct_tf.load_model(finished_run).count_params()
    assert result["uplink_bytes"] == 6 * 3 * 4 * parameters
    assert str(finished_run / "report.html") in (finished_run.parent / "stdout.txt").read_text()
    notices = (finished_run.parent / "stderr.txt").read_text()
    assert not any(word in notices for word in ("tensorflow/", "cuda", "WARNING", "INFO"))


def test_the_keras_model_and_predict_give_the_runs_accuracies(finished_run, tmp_path):
    result = RunFolder(finished_run).result()
    images, labels = held_out_digits(finished_run)
    answers = np.argmax(lct_tf.load_model(finished_run)(images.astype(np.float32)), axis=1)
    assert np.mean(answers == labels) == pytest.approx(result["float_accuracy"])

    files = [tmp_path / f"{number}.png" for number in range(len(images))]
    for file, image in zip(files, images, strict=True):
        Image.fromarray(image[..., 0]).save(file)
    predictions = lct_json("predict", f"--model_file={finished_run / 'model_int8.tflite'}", *files)
    assert [each["file"] for each in predictions] == [str(file) for file in files]
    hits = np.array([int(each["label"]) for each in predictions]) == labels
    assert hits.mean() == pytest.approx(result["int8_accuracy"])


def test_export_and_evaluate_repeat_the_run(run_copy):
    model, result = (run_copy / "model_int8.tflite").read_bytes(), RunFolder(run_copy).result()
    (run_copy / "model_int8.tflite").unlink()
    assert lct_json("export", f"--run={run_copy}", "--workers=1") == result
    assert (run_copy / "model_int8.tflite").read_bytes() == model
    scores = lct_json("evaluate", f"--run={run_copy}", "--workers=1")
    assert all(scores[name] == result[name] for name in ("test_accuracy", "int8_accuracy"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*SHORT_RUN, "--rounds=6", "--seed=1"], "--seed was 0 and is now 1"),
        ([*SHORT_RUN[:-1], "--rounds=6"], "--beta was 1.0 and is now 0.5"),
        ([*SHORT_RUN, "--rounds=5"], "has already finished 6"),
    ],
)
def test_a_changed_run_is_refused_by_name(run_copy, flags, message):
    before = (run_copy / "config.json").read_bytes()
    assert message in lct("federate", *flags, f"--out={run_copy}", status=2).stderr
    assert (run_copy / "config.json").read_bytes() == before


def test_a_clinics_folder_and_sheet_become_a_model(tmp_path):
    """Also: a script needs no main guard, central training works, and the best round is kept."""
    digits = load("digits")
    rows = np.flatnonzero(np.isin(digits.labels, [3, 8]))
    save_pictures(tmp_path / "scans", [f"{row}.png" for row in rows], digits.image_file.map()[rows])
    names = {3: "=1+1", 8: "normal"}
    lines = [f"{row};{names[digits.labels[row]]};site {row % 3}" for row in rows]
    (tmp_path / "sheet.csv").write_text("\n".join(["Image;Diagnosis;Site", *lines, "@x;normal;a"]))
    (tmp_path / "script.py").write_text(
        "import lct_tf\n"
        "lct_tf.train(dataset='scans', labels='sheet.csv', out='run', epochs=6, batch_size=16,\n"
        "    solve_head=True, keep='best', class_weights='balanced', engine='direct', workers=1)\n"
    )

    lct("script.py", program=sys.executable, cwd=tmp_path)

    folder = RunFolder(tmp_path / "run")
    result, records = folder.result(), folder.metrics.read()
    best = max(
        records, key=lambda record: (record["validation_balanced_accuracy"], record["round"])
    )
    assert result["kept_round"] == best["round"]
    assert result["test_accuracy"] == best["test_accuracy"] > 0.8
    assert result["examples_trained"] == 5 * len(folder.partition().train)
    assert records[-1]["test_accuracy"] > 0.8  # After solving the last layer.
    assert result["positive_class"] == "=1+1"
    assert result["worst_client"].startswith("site ")
    assert '"\'=1+1"' in folder.class_table.read_text("utf-8-sig")
    assert '"\'@x"' in folder.skipped_table.read_text("utf-8-sig")


@pytest.mark.skipif("LCT_OTHER_STACK" not in os.environ, reason="Needs the other stack's venv.")
def test_the_other_stack_opens_and_extends_a_run(run_copy):
    other = Path(os.environ["LCT_OTHER_STACK"], "bin/lct")
    before = RunFolder(run_copy).result()
    scores = lct_json("evaluate", f"--run={run_copy}", "--workers=1", program=other)
    assert scores["test_accuracy"] == pytest.approx(before["test_accuracy"], abs=0.003)
    flags = *SHORT_RUN, "--rounds=7", "--workers=1", "--engine=direct", f"--out={run_copy}"
    after = lct_json("federate", *flags, program=other)
    assert after["rounds"] == 7
    assert after["test_accuracy"] > 0.5

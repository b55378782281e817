"""A run's rule, its scores on new data, and its pages, against what the exported file answers."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from scipy.special import softmax
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.export.labels import read_rule
from lct_tf.runs.folder import RunFolder
from tests import clinic
from tests.commands import lct


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scans_of(run, split):
    rows = [row for row in rows_of(run.with_name("scans.csv")) if row["split"] == split]
    return [run.with_name("scans") / row["file"] for row in rows], [row["label"] for row in rows]


@pytest.fixture
def later(tmp_path):
    """Images that the run has not seen, and 20 of those that it knows."""
    data = clinic.write_scans(tmp_path / "later", range(1180, 1500))
    return {"new_data": data["dataset"], "labels": data["labels"]}


def test_the_file_gives_the_models_logits_at_the_temperature_of_its_rule(clinic_run):
    files, _ = scans_of(clinic_run, "test")
    rule = read_rule((model := clinic_run / "model_float32.tflite").read_bytes())
    logits = lct_tf.load_model(clinic_run)(np.float32([Image.open(f) for f in files])[..., None])
    said = lct_tf.predict(model, files)

    expected = softmax(np.array(logits) / rule["temperature"], axis=1)
    np.testing.assert_allclose([[*e["probabilities"].values()] for e in said], expected, atol=1e-4)
    assert rule == RunFolder(clinic_run).result()["rule"]
    threshold = rule["operating_point"]["threshold"]
    assert abs(threshold - 0.5) > 0.02
    for each in said:
        assert (each["label"] == "ill") == (each["probabilities"]["ill"] > threshold)
        if abs(each["confidence"] - 0.7) > 1e-4:
            is_near = abs(each["probabilities"]["ill"] - threshold) < 0.005
            assert is_near or ("low confidence" in each["unsure"]) == (each["confidence"] < 0.7)
    for form, names in ("int8", ["decision", "unsure"]), ("integer", ["decision"]):
        outputs = Interpreter(str(clinic_run / f"model_{form}.tflite")).get_output_details()
        assert [each["name"] for each in outputs] == ["probabilities", *names]


@pytest.mark.parametrize(("form", "slack"), [("float32", 0.01), ("int8", 0.04), ("integer", 0.06)])
def test_each_file_has_the_wanted_sensitivity_on_the_validation_images(clinic_run, form, slack):
    files, labels = scans_of(clinic_run, "val")
    said = [each["label"] for each in lct_tf.predict(clinic_run / f"model_{form}.tflite", files)]
    assert recall_score(labels, said, pos_label="ill") == pytest.approx(0.91, abs=slack)


@pytest.mark.parametrize(("split", "key"), [("test", None), ("val", "validation")])
def test_the_scores_are_those_of_the_shipped_file_at_its_threshold(clinic_run, split, key):
    files, labels = scans_of(clinic_run, split)
    said = lct_tf.predict(clinic_run / "model_int8.tflite", files)
    answers, folder = [each["label"] for each in said], RunFolder(clinic_run)
    scores = folder.scores()[key] if key else folder.scores()

    assert folder.result()[f"{key or split}_accuracy"] == accuracy_score(labels, answers)
    assert scores["specificity"] == recall_score(labels, answers, pos_label="normal")
    odds = [each["probabilities"]["ill"] for each in said]
    assert scores["auc"] == pytest.approx(roc_auc_score(np.equal(labels, "ill"), odds), abs=1e-4)


def test_noise_is_unfamiliar_and_the_test_images_seldom_are(clinic_run, tmp_path):
    said = lct_tf.predict(clinic_run / "model_int8.tflite", clinic.write_strangers(tmp_path / "s"))
    assert all("unfamiliar" in each["unsure"] for each in said)
    assert RunFolder(clinic_run).scores()["unfamiliar_share"] < 0.1


def test_an_export_keeps_the_operating_point_until_it_is_changed(
    clinic_run, tmp_path, in_one_process
):
    run = shutil.copytree(clinic_run, tmp_path / "run")
    for name in "integer", "float32":
        (run / f"model_{name}.tflite").unlink()
    before = RunFolder(run).result()["rule"]
    changed = lct_tf.export_run(run, min_confidence=0.9).rule
    assert changed == before | {"min_confidence": 0.9}
    other = lct_tf.export_run(run, min_specificity=0.9).rule
    assert (other["operating_point"]["target"], other["min_confidence"]) == ("specificity", 0.9)
    assert lct_tf.evaluate_run(run, split="validation")["specificity"] == pytest.approx(0.91, 0.02)
    plain = {"min_specificity": 0, "min_confidence": 0, "unfamiliar_share": 0}
    lct_tf.export_run(run, **plain, group_column="sex")
    assert len(Interpreter(str(run / "model_int8.tflite")).get_output_details()) == 1
    assert re.search("By sex.*<td>F</td>", (run / "report.html").read_text(), re.S)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "digits"}, "is for two classes, and there are 10"),
        ({"validation_fraction": 0}, "needs at least 10 validation images, and this run has 0"),
        (
            {"noise_multiplier": 1, "update_clip_norm": 1, "patient_column": "none"},
            "cannot go with --noise_multiplier",
        ),
        ({"min_specificity": 0.5}, "one threshold sets both"),
    ],
)
def test_a_target_that_cannot_be_had_is_refused_before_training(
    options, message, quick, add_photos, tmp_path
):
    add_photos(range(160))
    with pytest.raises(InputError, match=message):
        lct_tf.federate(**quick | options, min_sensitivity=0.9, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "held_out"),
    [
        ({}, 144),
        ({"confidence_images": 30}, 30),
        ({"recipe": "paper"}, 0),
        ({"recipe": "fast-1"}, 0),
        ({"recipe": "fast-1", "min_sensitivity": 0.9}, 144),
        ({"noise_multiplier": 1, "update_clip_norm": 1}, 0),
        ({"test_fraction": 0.95}, 0),
    ],
)
def test_which_runs_hold_images_out_for_their_confidence(options, held_out):
    config, dataset = configure(options)
    assert len(divide(dataset, config.settings).splits.validation) == held_out


def test_confidence_is_not_fitted_to_images_that_an_earlier_run_trained_on(
    quick, add_photos, tmp_path, monkeypatch
):
    monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: None)
    add_photos(range(140))
    lct_tf.federate(**quick, validation_fraction=0, out=tmp_path / "first")
    add_photos(range(140, 240))
    config, dataset = configure(
        {"dataset": str(quick["dataset"]), "start": str(tmp_path / "first")}
    )
    numbers = dataset.image_file.map()[divide(dataset, config.settings).splits.validation, 0, 0, 0]
    assert len(numbers) == 8
    assert numbers.min() >= 140


def test_predict_takes_folders_and_skips_a_damaged_file(clinic_run, tmp_path):
    (inner := tmp_path / "inbox" / "=deep").mkdir(parents=True)
    files, _ = scans_of(clinic_run, "test")
    good = [shutil.copy(file, inner) for file in files[:3]]
    (inner / "torn.png").write_bytes(files[0].read_bytes()[:40])
    model = clinic_run / "model_int8.tflite"

    done = lct("predict", f"--model_file={model}", "=deep", "--csv=all.csv", cwd=inner.parent)

    assert "torn.png" in done.stderr
    *rows, torn = rows_of(inner.parent / "all.csv")
    assert (torn["file"], torn["label"], torn["unsure"]) == ("'=deep/torn.png", "", "unreadable")
    for row, each in zip(rows, lct_tf.predict(model, good), strict=True):
        assert row["label"] == each["label"]
        assert {name: float(row[f"p({name})"]) for name in ("ill", "normal")} == each[
            "probabilities"
        ]
    for images, message in ([inner / "torn.png"], "Cannot read"), ([*good, "no.png"], "no such"):
        with pytest.raises(InputError, match=message):
            lct_tf.predict(model, images)
    lct_tf.predict(model, good, csv=inner.parent / "all.csv")
    with pytest.raises(InputError, match="holds another table"):
        lct_tf.predict(model, good, csv=shutil.copy(clinic_run.with_name("scans.csv"), tmp_path))


def test_new_data_is_scored_without_the_images_that_were_trained_on(
    clinic_run, later, tmp_path, in_one_process
):
    scores = lct_tf.evaluate_run(clinic_run, **later, group_column="sex", out=tmp_path / "check")

    known = {file.name for file in scans_of(clinic_run, "train")[0]}
    sheet = rows_of(later["labels"])
    assert set(scores["trained_on"]) == {row["file"] for row in sheet} & known != set()
    sheet = [row for row in sheet if row["file"] not in known]
    files = [later["new_data"] / row["file"] for row in sheet]
    said = lct_tf.predict(clinic_run / "model_int8.tflite", files)
    is_ill, odds = (
        [row["label"] == "ill" for row in sheet],
        [e["probabilities"]["ill"] for e in said],
    )
    assert scores["new_accuracy"] == np.mean(
        [(e["label"] == "ill") for e in said] == np.array(is_ill)
    )
    for key, column in ("by_group", "sex"), ("by_site", "site"):
        assert len(scores[key]) > 1
        for row in scores[key]:
            rows = [n for n, each in enumerate(sheet) if each[column] == row[key[3:]]]
            area = roc_auc_score(np.take(is_ill, rows), np.take(odds, rows))
            assert (row["examples"], row["auc"]) == (len(rows), pytest.approx(area, abs=1e-3))
    assert scores["patients"] == len({row["patient"] for row in sheet})
    usual = lct_tf.evaluate_run(clinic_run).keys()
    assert usual <= scores.keys()
    assert len(rows_of(tmp_path / "check/local/predictions.csv")) == len(sheet)
    for name in "report.html", "scores.json":
        assert "SCAN-" not in (tmp_path / "check" / name).read_text()


def test_two_files_get_their_paired_difference(clinic_run, later, tmp_path):
    ours = shutil.copy(clinic_run / "model_int8.tflite", tmp_path / "ours.tflite")
    theirs = clinic_run / "model_integer.tflite"

    alone, both = (
        lct_tf.evaluate_run(None, model_file=ours, **later, against=a) for a in (None, theirs)
    )

    assert (alone["trained_on"], alone["examples"]) == (None, 320)
    assert both["examples"] == 320 - len(both["trained_on"]) < 320
    other = lct_tf.evaluate_run(None, model_file=theirs, **later)
    for name, each in both["difference"].items():
        assert each["difference"] == pytest.approx(both[name] - other[name])
        assert each["interval"][0] <= each["difference"] <= each["interval"][1]
    flags = [f"--{name}={each}" for name, each in later.items()]
    printed = lct("evaluate", f"--model_file={ours}", f"--against={theirs}", *flags).stdout
    assert re.search(r"Sensitivity +[\d.]+% +[\d.]+% +[-+][\d.]+ \[", printed)


def test_new_images_of_another_size_and_in_colour_are_fitted(clinic_run, tmp_path, in_one_process):
    for file, label in list(zip(*scans_of(clinic_run, "test"), strict=True))[:40]:
        (folder := tmp_path / "large" / label.upper()).mkdir(parents=True, exist_ok=True)
        image = np.array(Image.open(file).resize((80, 80), 0).convert("RGB"))
        Image.fromarray(np.uint8(image * [1, 1, 0.9])).save(folder / file.name)
    scores = lct_tf.evaluate_run(clinic_run, new_data=tmp_path / "large", out=tmp_path / "check")
    assert scores["examples"] == 40
    assert scores["accuracy"] == pytest.approx(scores["float_accuracy"], abs=0.051)
    assert "SCAN-" in (tmp_path / "check/local/mistakes.html").read_text()


def test_what_cannot_be_scored_is_refused_by_name(clinic_run, finished_run, later):
    for options, message in (
        ({"new_data": "digits"}, r"has the classes \['0'"),
        (later | {"against": finished_run}, "share fewer than two classes"),
        (later | {"split": "validation"}, "--split is for a run's own images"),
        (later | {"out": later["new_data"] / "check"}, "lies in the data's own folder"),
        (later | {"group_column": "patient"}, "which the report would give away"),
        (later | {"out": finished_run}, "holds a run"),
        ({"against": clinic_run}, "--against goes with --new_data"),
    ):
        with pytest.raises(InputError, match=message):
            lct_tf.evaluate_run(clinic_run, **options)


def test_a_held_out_site_is_scored_whole_by_a_run_that_never_asked_it(clinic_run):
    folder, sheet = RunFolder(clinic_run), rows_of(clinic_run.with_name("scans.csv"))
    sizes = folder.partition().client_sizes
    for number, row in enumerate(folder.result()["held_out_sites"]):
        assert row["examples"] == sum(each["site"] == row["site"] for each in sheet)
        assert row["auc"] > 0.7
        for record in RunFolder(clinic_run / "held_out" / str(number)).history():
            assert (record["clients"], record["examples"]) == (2, 2 * (sizes.sum() - sizes[number]))
    assert number == 2


def test_a_fold_that_fails_does_not_cost_the_model(quick, tmp_path):
    images = np.random.RandomState(0).randint(256, size=(300, 6, 3, 1), dtype=np.uint8)
    sites, labels = np.repeat(["a", "b", "c"], 100), np.int32(np.arange(300) < 50)
    np.savez(tmp_path / "data.npz", images=images, labels=labels, client_ids=sites)
    options = {"dataset": tmp_path / "data.npz", "partition": "natural", "clients": 3}

    result = lct_tf.federate(
        **quick | options, min_sensitivity=0.5, held_out_sites=True, out=tmp_path / "run"
    )

    assert [row["examples"] for row in result.held_out_sites] == [0, 100, 100]
    assert "The run without a has no scores" in result.report_file.read_text()
    without_target = lct_tf.export_run(result.folder, min_sensitivity=0)
    assert [row["examples"] for row in without_target.held_out_sites] == [100] * 3
    np.savez(tmp_path / "square.npz", images=images[:, :3], labels=labels)
    with pytest.raises(InputError, match="takes images of 6x3"):
        lct_tf.evaluate_run(None, model_file=result.model_file, new_data=tmp_path / "square.npz")


def test_known_patients_are_found_where_the_new_sheet_names_no_site(clinic_run, tmp_path):
    data = clinic.write_scans(tmp_path / "later", range(1200, 1300))
    data["labels"].write_text(
        re.sub(r"PATIENT-3(\d\d)", r"PATIENT-1\1", data["labels"].read_text())
    )
    new = {"model_file": clinic_run / "model_int8.tflite", "new_data": data["dataset"]}
    warnings = lct_tf.evaluate_run(None, **new, labels=data["labels"], client_column="none")[
        "warnings"
    ]
    assert "have the id of a patient that was trained on" in warnings[-1]


def test_a_few_large_patients_are_not_spared_for_the_confidence(tmp_path):
    images = np.random.RandomState(0).randint(256, size=(500, 4, 4, 1), dtype=np.uint8)
    owners = np.arange(500) // 100
    np.savez(tmp_path / "data.npz", images=images, labels=np.arange(500) % 2, patient_ids=owners)
    described = lct_tf.describe_data(dataset=tmp_path / "data.npz", clients=2)
    assert (described["train_examples"], described["val_examples"]) == (400, 0)


def test_only_the_local_pages_name_or_show_an_image(clinic_run):
    gallery = (clinic_run / "local/mistakes.html").read_text()
    wrong = [
        row for row in rows_of(clinic_run / "local/predictions.csv") if row["true"] != row["label"]
    ]
    wrong.sort(key=lambda row: -float(row["confidence"]))
    shown = re.findall(r"SCAN-\d+\.png", gallery)
    missed = [row["file"] for row in wrong if row["true"] == "ill"]
    alarms = [row["file"] for row in wrong if row["true"] != "ill"]
    places = len(set(shown) & set(missed))
    assert shown == missed[:places] + alarms[: 48 - places]
    assert places >= min(len(missed), 24) > 0
    assert gallery.count('class="heat"') == len(wrong[:48])
    for path in (path for path in clinic_run.iterdir() if path.is_file()):
        assert not re.search(b"SCAN-|PATIENT-", path.read_bytes()), path
    report = (clinic_run / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", report)[1:4] == [
        "By site",
        "By age",
        "At a site that took no part",
    ]
    assert "<img" not in report
    settings = re.findall(r"<tr><td>(\w+)</td>", report.partition("<h2>Settings")[2])
    assert "learning_rate" in settings
    assert not {"mu", "beta", "delta", "trim", "qat_bits"} & set(settings)
    bands = [
        row["group"] for row in json.loads((clinic_run / "scores.json").read_text())["by_group"]
    ]
    assert bands == ["0-20", "20-40", "40-60", "60-80", "80-100"]

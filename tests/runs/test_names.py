"""Nothing outside `local/` names a file or a patient, and only what is shareable is readable."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import lct_tf
from lct_tf import files
from lct_tf.api.training import trained_run
from lct_tf.data.loading import load_dataset
from lct_tf.federated import feature_cache
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import FEDERATE_OPTIONS, DataSettings
from tests import leaks
from tests.leaks import MARKER, marked_files, open_to_others


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
    with leaks.usual_umask():
        yield tmp_path / "cache"


@pytest.fixture
def options(tmp_path, cache, in_one_process):
    short = {"rounds": 2, "schedule": "constant", "out": tmp_path / "run"}
    return leaks.write_clinic(tmp_path) | short | {"model": leaks.write_model(tmp_path)}


def train(**options):
    with trained_run(accept(options, FEDERATE_OPTIONS)):
        pass


def test_a_run_keeps_every_name_in_local_and_all_images_to_its_owner(
    options, cache, tmp_path, caplog, monkeypatch
):
    run, scored = options["out"], tmp_path / "scored"
    options |= {"patient_pattern": f"{MARKER}[0-9]+", "personalize": 1}
    lct_tf.federate(**options, held_out_sites=True, tensorboard=True)
    later = leaks.write_clinic(tmp_path / "later", range(12, 20))
    new = {"new_data": later["dataset"], "labels": later["labels"]}
    lct_tf.evaluate_run(run, **new, out=scored)
    (tables := tmp_path / "tables").mkdir()
    data = {name: options[name] for name in ("dataset", "labels")}
    lct_tf.describe_data(**data)
    lct_tf.describe_data(**data, save=tables / "a.npz", contact_sheet=tables / "a.png")

    assert marked_files(run) == marked_files(scored) == []
    assert leaks.files_with_digest(run, "a", f"{MARKER}0") == ["local/splits.npz"]
    kept = {"mistakes.html", "predictions.csv", "settings.json", "skipped.csv", "warnings.txt"}
    assert set(marked_files(run / "local")) | {"mistakes.html"} == kept | {"table.npz"}
    assert marked_files(tables) == ["a.npz"]  # The search does see into arrays.
    for warning in "of another class", "in the train split", "came out black", "came out blank":
        assert warning in (run / "report.html").read_text()
        assert any(warning in line and MARKER in line for line in caplog.messages)

    assert open_to_others(run) == open_to_others(scored) == []
    assert open_to_others(cache, False) == open_to_others(tables, False) == []
    for name in "report.html", "model_card.md", "model_int8.tflite", "result.json", "config.json":
        assert stat.S_IMODE((run / name).stat().st_mode) == 0o644, name

    shutil.rmtree(run / "local")
    accuracy = lct_tf.evaluate_run(run)["accuracy"]
    monkeypatch.setattr("lct_tf.runs.local._settings_files", lambda *_: [])  # Another computer.
    assert lct_tf.report_run(run).exists()
    assert lct_tf.evaluate_run(run, **new)["examples"]
    with pytest.raises(lct_tf.InputError, match="Give its first command again"):
        lct_tf.evaluate_run(run)
    train(**options | {"out": tmp_path / "next"}, start=run)
    assert lct_tf.federate(**options, held_out_sites=False).test_accuracy == accuracy


def test_a_comparison_its_teachers_and_their_views_name_nobody(options, cache, backbone, tmp_path):
    out, more = options["out"], leaks.write_clinic(tmp_path / "more", range(20, 22))["dataset"]
    settings = {
        "taught": {"algorithm": "distill", "teacher": backbone, "unlabelled": more},
        "topped up": {"top_up": 4, "vae_rounds": 1},
    }
    lct_tf.compare(settings, **options | {"rounds": 1}, seeds=1)

    runs = [path for path in out.iterdir() if path.is_dir()]
    assert len(runs) == 2
    assert [name for name in marked_files(out) if name.split("/")[1:2] != ["local"]] == []
    assert [open_to_others(run) for run in runs] == [[], []]
    assert open_to_others(cache, False) == []


def test_clients_that_are_patients_go_by_aliases(options, tmp_path):
    options["labels"].write_text(options["labels"].read_text().replace(",val,", ",train,"))
    lct_tf.federate(**options, client_column="patient", clients_per_round=3)
    later, scored = leaks.write_clinic(tmp_path / "later", range(20, 24)), tmp_path / "scored"
    new = {"new_data": later["dataset"], "labels": later["labels"], "client_column": "patient"}
    lct_tf.evaluate_run(None, model_file=options["out"] / "model_int8.tflite", **new, out=scored)

    assert marked_files(options["out"]) == marked_files(scored) == []
    assert f'"{MARKER}3","client 4"' in (options["out"] / "local/clients.csv").read_text()
    rows = RunFolder(options["out"]).scores()["by_client"]
    assert [row["client"] for row in rows if row["examples"]] == [
        f"client {n}" for n in (4, 8, 12, 16)
    ]


@pytest.mark.parametrize("column", ["patient", "file", "who", "scan"])
def test_a_group_column_may_not_name_patients_or_files(tmp_path, cache, column):
    data = {name: str(each) for name, each in leaks.write_clinic(tmp_path).items()}
    rows = [line.split(",") for line in Path(data["labels"]).read_text().splitlines()]
    copies = [("who", "scan"), *((row[2], row[0]) for row in rows[1:])]
    lines = (",".join([*row, *more]) + "\n" for row, more in zip(rows, copies, strict=True))
    Path(data["labels"]).write_text("".join(lines))
    data["file_column"] = "file"
    with pytest.raises(lct_tf.InputError, match=r"names .*patients.* the report"):
        load_dataset(DataSettings(**data, group_column=column))
    assert load_dataset(DataSettings(**data, group_column="site")).group_names == ["a", "b"]


def as_format_2(run, note):
    """Puts the names back where format 2 had them, and opens every file to everyone."""
    folder = RunFolder(run)
    stored = folder.config().to_json() | {"format_version": 2, "notes": [note]}
    folder.save_json(folder.config_file, stored)
    folder.report_file.write_text(f'<p class="warning">{note}</p>\n'.replace("'", "&#39;"))
    for name in "skipped.csv", "splits.npz":
        (run / "local" / name).rename(run / name)
    for name in "settings.json", "warnings.txt":
        (run / "local" / name).unlink()
    (run / "local" / "predictions.csv").write_text(MARKER)
    for path in run.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_a_folder_of_format_2_is_cleaned_and_goes_on(options):
    run, pair = options["out"], f"({MARKER}1_5.png is 'well' and {MARKER}(2).png is 'ill'"
    train(**options, algorithm="scaffold")
    as_format_2(run, f"9 images are identical to one of another class {pair}, for example). More.")
    assert marked_files(run) == [
        "config.json",
        "copies/config.json.gz",
        "report.html",
        "skipped.csv",
    ]

    train(**options | {"rounds": 3}, algorithm="scaffold")

    assert marked_files(run) == open_to_others(run) == []
    assert leaks.files_with_digest(run, "a", f"{MARKER}0") == ["local/splits.npz"]
    assert pair in (run / "local/warnings.txt").read_text()
    assert "another class (see local/warnings.txt). More." in (run / "report.html").read_text()
    assert json.loads((run / "config.json").read_text())["format_version"] == 3
    assert RunFolder(run).config().settings.data.labels == str(options["labels"])


def test_an_existing_cache_is_closed_but_not_the_users_folders_in_it(tmp_path, cache):
    load_dataset(DataSettings(**{k: str(v) for k, v in leaks.write_clinic(tmp_path).items()}))
    feature_cache.cached(b"a", (1,), lambda: [np.zeros(1, np.float32)])
    (cache / "data" / "mine").mkdir()
    for path in cache, *cache.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)

    files.cache_folder("plans")

    assert open_to_others(cache, False) == ["data", "data/mine"]
    assert stat.S_IMODE(cache.stat().st_mode) == 0o755


@pytest.mark.parametrize("zeroed", [slice(400, 800), slice(None)])
def test_damaged_features_are_computed_again(cache, zeroed):
    features, calls = np.random.RandomState(0).rand(50, 8).astype(np.float32), []

    def cached():
        return feature_cache.cached(b"a", (50, 8), lambda: calls.append(1) or np.split(features, 2))

    cached(), cached()
    assert len(calls) == 1
    [path] = (cache / "features").iterdir()
    content = np.fromfile(path, np.uint8)
    content[zeroed] = 0
    content.tofile(path)
    np.testing.assert_array_equal(cached(), features)


def test_damaged_names_in_the_cache_are_read_again(tmp_path, cache):
    settings = DataSettings(**{k: str(v) for k, v in leaks.write_clinic(tmp_path).items()})
    names = load_dataset(settings).file_names(range(5))
    [path] = cache.rglob("files.jsonl")
    path.write_text(path.read_text().replace("0_1.png", "9_1.png"))
    assert load_dataset(settings).file_names(range(5)) == names

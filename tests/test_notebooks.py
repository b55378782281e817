"""The notebooks, with their settings made tiny.

A Jupyter kernel opens ports, so this file, as a script, runs the cells in IPython's own shell.
"""

import contextlib
import gzip
import importlib.util
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import types
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow_federated") is not None,
    reason="The notebooks are for the current stack.",
)

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
NAMES = "quick_start", "federated_emnist", "your_own_photos", "your_own_algorithm"
KEPT = "facts", "result", "predictions", "truths", "chosen", "answers", "comparison"
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

# Quick to compile and convert, and without BatchNorm, whose statistics need more than two rounds.
MODEL = """
import keras


def build(image_shape, classes):
    return keras.Sequential(
        [
            keras.Input(image_shape),
            keras.layers.Rescaling(1 / 127.5, offset=-1),
            keras.layers.Flatten(),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(classes),
        ]
    )
"""


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=nbformat.NO_CONVERT)


def tagged(name, tag):
    [cell] = [cell for cell in read(name).cells if tag in cell.metadata.get("tags", ())]
    return cell.source


def execute(settings):
    """Runs each notebook in a folder of its name, and leaves `outcome.pickle` there."""
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    class Shell(InteractiveShell):
        def enable_gui(self, gui=None):
            """Inline figures need no event loop."""

    if url := os.environ.get("MNIST_URL"):
        from tensorflow_datasets.image_classification import mnist

        mnist.MNIST.URL, mnist._TRAIN_EXAMPLES, mnist._TEST_EXAMPLES = url, 240, 60

    shell, home = Shell.instance(colors="nocolor"), Path.cwd()
    for name, overrides in settings.items():
        (home / name).mkdir()
        os.chdir(home / name)
        shell.reset()
        text, shown = "", []
        for cell in read(name).cells:
            if cell.cell_type != "code":
                continue
            with capture_output() as captured:
                done = shell.run_cell(cell.source)
            if not done.success:
                sys.exit(f"{name}:\n{cell.source}\n{captured.stdout}\n{captured.stderr}")
            text += captured.stdout
            shown += [output.data for output in captured.outputs]
            if "parameters" in cell.metadata.get("tags", ()):
                assert overrides.keys() <= shell.user_ns.keys(), f"{name} lacks a setting."
                shell.user_ns.update(overrides)
        kept = {key: shell.user_ns.get(key) for key in KEPT}
        outcome = types.SimpleNamespace(**kept, text=text, shown=shown)
        Path("outcome.pickle").write_bytes(pickle.dumps(outcome))


def tiny_settings(folder):
    """All data is 8x8 digits, and training alike, so that one plan serves three notebooks."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, labels = (digits.images[:300] * 15).astype(np.uint8), digits.target[:300]
    writers = np.random.default_rng(0).choice(["ann", "bo", "cy"], len(labels))
    np.savez(folder / "writers.npz", images=images, labels=labels, client_ids=writers)
    np.savez(folder / "few.npz", images=images, labels=labels)

    photos, new = folder / "zipped" / "my photos", folder / "new"
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (photos / WORDS[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(photos / WORDS[label] / f"{number}.png")
    (photos / "one" / "broken.png").write_bytes((photos / "one" / "1.png").read_bytes()[:40])
    (photos.parent / "__MACOSX").mkdir()
    archive = shutil.make_archive(folder / "photos", "zip", photos.parent)
    new.mkdir()
    Image.fromarray(images[0]).resize((80, 80), Image.Resampling.NEAREST).save(new / "large.jpg")
    (new / "notes.txt").write_text("Not a picture.")

    (folder / "model.py").write_text(MODEL)
    model = f"{folder / 'model.py'}:build"
    training = {"model": model, "workers": 1, "batch_size": 16}
    short = {"ROUNDS": 2, "MORE": training | {"algorithm": "fedavg"}}
    few = {"DATASET": str(folder / "few.npz"), "CLIENTS": 3}
    return {
        "quick_start": short | {"CLIENTS": 3},
        "federated_emnist": short
        | {"DATASET": str(folder / "writers.npz"), "CLIENTS_PER_ROUND": 3},
        "your_own_photos": {"PHOTOS": archive, "NEW_PHOTOS": str(new), "MIRROR": False}
        | {"CLIENTS": 3, "IMAGE_SIZE": 16, "ROUNDS": 2, "MORE": {"workers": 1}},
        "your_own_algorithm": few | {"ROUNDS": 2, "SEEDS": 1, "MORE": training},
    }


def displays(outcome, kind):
    return [each[kind] for each in outcome.shown if kind in each]


def run_notebooks(settings, folder, **environment):
    """Returns the outcome of each."""
    as_in_a_kernel = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    done = subprocess.run(
        [sys.executable, "-I", __file__, json.dumps(settings)],
        cwd=folder,
        env=os.environ | as_in_a_kernel | {"IPYTHONDIR": str(folder / "ipython")} | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return [pickle.loads((folder / name / "outcome.pickle").read_bytes()) for name in settings]


def test_the_quick_start_runs_on_a_tfds_dataset(host, tmp_path):
    """The dataset is 300 of scikit-learn's digits, in MNIST's files."""
    settings = tiny_settings(tmp_path)["quick_start"] | {"DATASET": "mnist"}
    with np.load(tmp_path / "few.npz") as few:
        images = np.pad(few["images"].repeat(3, axis=1).repeat(3, axis=2), [[0], [2], [2]])
        labels = few["labels"].astype(np.uint8)
    for prefix, rows in ("train", slice(240)), ("t10k", slice(240, None)):
        for kind, array in ("images-idx3", images[rows]), ("labels-idx1", labels[rows]):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            host.files[f"{prefix}-{kind}-ubyte.gz"] = gzip.compress(header + array.tobytes())

    places = {"MNIST_URL": host.url, "TFDS_DATA_DIR": str(tmp_path / "tfds")}
    [quick] = run_notebooks({"quick_start": settings}, tmp_path, **places)

    assert len(host.requests) == 4
    assert sorted(map(int, quick.truths)) == sorted(labels[240:])
    assert quick.result.int8_accuracy > 0.5


def test_every_cell_runs_and_does_its_job(tmp_path, backbone):
    settings = tiny_settings(tmp_path)
    settings["your_own_photos"]["BACKBONE"] = str(backbone)
    outcomes = run_notebooks(settings, tmp_path)
    quick, emnist, photos, algorithm = outcomes

    for name, outcome, pictures in zip(NAMES, outcomes, (2, 3, 2), strict=False):
        result = outcome.result
        assert (tmp_path / name / result.model_file).stat().st_size == result.int8_bytes
        assert result.rounds == 2
        assert result.int8_accuracy > 0.5
        said = np.array([answer["label"] for answer in outcome.predictions])
        assert len(said) == 8
        assert np.mean(said == outcome.truths[outcome.chosen]) >= 0.5
        assert len(displays(outcome, "image/png")) == pictures
        assert "&lt;svg" in displays(outcome, "text/html")[0]

    assert len(quick.facts["client_sizes"]) == 3
    assert not (tmp_path / "quick_start" / "tff-env").exists()

    assert emnist.facts["client_names"] == ["ann", "bo", "cy"]
    assert f"({emnist.result.worst_client})" in emnist.text

    assert sorted(photos.facts["class_names"]) == sorted(WORDS)
    assert "Skipped files: 1\n  one/broken.png" in photos.text
    assert [answer["label"] for answer in photos.answers] == ["zero"]
    assert "notes.txt" in photos.text

    rows = algorithm.comparison["rows"]
    assert [(row["name"], row["diverged"]) for row in rows] == [("FedAvg", 0), ("Stretch", 0)]
    logs = [tmp_path / "your_own_algorithm" / row["runs"][0] / "metrics.jsonl" for row in rows]
    plain, stretched = (
        [json.loads(line)["train_loss"] for line in log.read_text().splitlines()] for log in logs
    )
    assert plain[0] == pytest.approx(stretched[0])  # They differ only from the server's first step.
    assert plain[1] != pytest.approx(stretched[1])
    assert "Stretch" in displays(algorithm, "text/markdown")[0]
    assert displays(algorithm, "image/svg+xml")


def test_the_files_are_valid_and_hold_no_outputs():
    assert {path.stem for path in NOTEBOOKS.glob("*.ipynb")} == set(NAMES)
    for name in NAMES:
        notebook = read(name)
        nbformat.validate(notebook)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        assert not any(cell.outputs or cell.execution_count for cell in cells)
        assert cells[0].source == tagged("quick_start", "install")
        assert tagged(name, "parameters")


@pytest.fixture
def started(monkeypatch, tmp_path):
    """Hides lct_tf, and records the programs that a cell would start."""
    calls = []

    def popen(command, env, **_):
        calls.append((" ".join(map(str, command)), env))
        return contextlib.nullcontext(types.SimpleNamespace(stdout=io.StringIO(), returncode=0))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "Popen", popen)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    return calls


def install(source):
    cell = tagged("quick_start", "install").replace('SOURCE = ""', f"SOURCE = {source!r}")
    names = {}
    exec(cell.partition("logging.basicConfig")[0], names)  # The rest would undo pytest's logging.
    return names


@pytest.mark.parametrize(("source", "message"), [("", "Set SOURCE"), ("lct-tf", "neither a URL")])
def test_nothing_is_installed_without_a_real_source(started, source, message):
    with pytest.raises(RuntimeError, match=message):
        install(source)
    assert not started


def test_an_uploaded_zip_is_installed(started, monkeypatch, tmp_path):
    (tmp_path / "project.zip").touch()
    files = types.SimpleNamespace(upload=lambda: {"project.zip": b""})
    monkeypatch.setitem(sys.modules, "google.colab", types.SimpleNamespace(files=files))
    install("")
    assert started == [(f"{sys.executable} -m pip install --quiet {tmp_path}/project.zip", None)]


def test_the_tff_section_keeps_the_kernel_out_of_its_environment(started, monkeypatch, tmp_path):
    inherited = {"UV_SYSTEM_PYTHON", "PYTHONPATH", "MPLBACKEND"}
    for name in inherited:
        monkeypatch.setenv(name, "the kernel's")
    names = install("git+file:///clone") | {"data": {"beta": 0.5}, "ROUNDS": None, "MORE": {}}
    exec(tagged("quick_start", "tff").replace("USE_TFF = False", "USE_TFF = True"), names)

    commands, environments = zip(*started[2:], strict=True)  # After lct-tf and uv are installed.
    venv = tmp_path / "tff-env"
    assert commands == (
        f"{sys.executable} -m uv venv --seed --python=3.11 {venv}",
        f"{venv}/bin/python -m pip install --quiet --no-deps git+file:///clone",
        f"{venv}/bin/python -m lct_tf.tff_stack --quiet",
        f"{venv}/bin/lct federate --beta=0.5 --engine=tff",
    )
    assert all("PATH" in env and not inherited & env.keys() for env in environments)


if __name__ == "__main__":
    execute(json.loads(sys.argv[1]))

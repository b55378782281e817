"""Options, personal models and a researcher's tools, through the API."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.federated.algorithms import options
from lct_tf.federated.sampling import drawn_positions
from lct_tf.report.tables import as_latex
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import MethodSettings

OWN = """
import dataclasses
import tensorflow as tf
from lct_tf import methods

def build(training, alpha=1, *, is_on=False, name="x", needed: float = None):
    return methods.fedavg(training)

def lazy(training):
    fedavg = methods.fedavg(training)

    def update(a, b, c, d):
        return fedavg.client_update(a, b, c, d)._replace(state=c)

    return dataclasses.replace(
        fedavg,
        init_server=lambda w: {"weights": w},
        init_client=lambda w: {"own": tf.zeros([])},
        client_update=update,
        server_update=lambda s, m: s,
    )

def broken(training):
    return dataclasses.replace(methods.fedavg(training), client_update=lambda *given: given[9])

def undefined(training):
    fedavg = methods.fedavg(training)

    def objective(step):
        return step.loss

    def update(models, weights, state, data):
        trained = methods.train_locally(models.shared, weights, data, training, objective=objective)
        result = methods.changes_from(weights, trained, data)
        return result._replace(metrics={**result.metrics, "ratio": tf.zeros([]) / 0})

    return dataclasses.replace(fedavg, client_update=update)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"{tmp_path}/own.py"


@pytest.fixture
def unexported(quick, add_photos, monkeypatch, tmp_path):
    monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: run.folder)
    add_photos(range(40))
    return quick | {"out": tmp_path / "run"}


def test_options_take_their_defaults_types_and_are_stored_in_one_way(own):
    given = {
        "algorithm": f"{own}:build",
        "algorithm_options": "name=7, is_on=TRUE,alpha=.5,needed=2",
    }
    training = configure(given)[0].settings.training
    assert training.algorithm_options == "alpha=0.5,is_on=True,name=7,needed=2.0"
    found = options.arguments(f"{own}:build", training)
    assert found == {"alpha": 0.5, "is_on": True, "name": "7", "needed": 2.0}


def test_an_option_of_ours_that_is_a_flag_sets_that_flag_and_no_other_does():
    prox, moon = (
        configure({"algorithm": name, "algorithm_options": "mu=3"})[0].settings.training
        for name in ("fedprox", "moon")
    )
    assert (prox.mu, prox.algorithm_options) == (3, None)
    assert (moon.mu, options.arguments("moon", moon)) == (0.01, {"mu": 3})


def test_only_an_annotation_asks_for_a_whole_number(tmp_path):
    (tmp_path / "steps.py").write_text("def build(training, steps: int = 2, pull=1): ...")
    given = {"algorithm": f"{tmp_path}/steps.py:build"}
    assert configure(given | {"algorithm_options": "steps=3,pull=0.5"})
    with pytest.raises(InputError, match=r"steps must be a whole number, not 2\.5"):
        configure(given | {"algorithm_options": "steps=2.5"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algorithm_options": "alpha=1e999"}, "alpha must be a finite number, not inf"),
        ({"algorithm_options": "alpa=1"}, "no option 'alpa'. Did you mean alpha"),
        ({"algorithm_options": "alpha=much"}, "alpha must be a finite number, not 'much'"),
        ({"algorithm_options": "alpha"}, "is written as name=value"),
        ({"algorithm": None, "algorithm_options": {"mu": 1}}, "needs an --algorithm"),
        ({"algorithm": "fedprox", "algorithm_options": "mu=-1"}, "--mu must be at least 0"),
        ({"algorithm": "fedprox", "algorithm_options": "mu=1", "mu": 2}, "give mu two values"),
        ({"algorithm": "fedper", "keep": "best"}, "keeps only its latest personal model"),
        ({"algorithm": "ditto", "algorithm_options": "pull=-5"}, "pull must be at least 0"),
        ({"algorithm": "fedper", "solve_head": True}, "and never solved"),
        ({"algorithm": "fedbn"}, "needs a model with BatchNorm"),
    ],
)
def test_a_slip_in_the_options_is_named(given, message, unexported):
    with pytest.raises(InputError, match=message):
        lct_tf.federate(**unexported | {"algorithm": "feddyn"} | given)


def test_an_error_in_a_hook_or_in_the_syntax_gives_its_line(own, unexported, tmp_path):
    with pytest.raises(InputError, match=r"own\.py, line 24: IndexError"):
        lct_tf.federate(**unexported, algorithm=f"{own}:broken")
    (tmp_path / "typo.py").write_text("\n\ndef build(training:\n")
    with pytest.raises(InputError, match=r"typo\.py, line 3: SyntaxError"):
        lct_tf.federate(**unexported, algorithm=f"{tmp_path}/typo.py:build")


def test_a_metric_that_is_not_finite_is_named_and_is_no_divergence(own, unexported):
    with pytest.raises(InputError, match="metrics/ratio is not finite in round 1"):
        lct_tf.federate(**unexported, algorithm=f"{own}:undefined")


def test_a_layer_that_the_server_never_trains_gets_a_warning(own, unexported, caplog):
    assert lct_tf.federate(**unexported, algorithm=f"{own}:lazy").personal_scores() is None
    assert "The scored model's head never changed at the server" in caplog.text


@pytest.mark.skipif(not importlib.util.find_spec("tensorboard"), reason="No TensorBoard here.")
def test_tensorboard_reads_each_round_once_and_while_the_run_goes(unexported):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def scalars(tag):
        reader = EventAccumulator(str(unexported["out"] / "tensorboard")).Reload()
        return [(each.step, each.value) for each in reader.Scalars(tag)]

    heard = []
    for rounds in 2, 4:
        folder = lct_tf.federate(
            **unexported | {"rounds": rounds, "tensorboard": True},
            on_round=lambda line: heard.append((line, len(scalars("seconds")))),
        )
    assert [written for _, written in heard] == [1, 2, 3, 4]
    assert [line for line, _ in heard] == folder.history()
    for tag in "train_loss", "test_accuracy":
        np.testing.assert_allclose(
            scalars(tag), [(r["round"], r[tag]) for r in folder.history()], 1e-6
        )


def test_a_clients_personal_model_is_exported_and_scored_as_it_was(quick, tmp_path):
    given = quick | {"dataset": "digits", "partition": "dirichlet", "clients": 12, "beta": 0.1}
    result = lct_tf.federate(**given, algorithm="ditto", clients_per_round=9, out=tmp_path / "run")
    folder, scores = RunFolder(result.folder), result.personal_scores
    rows = np.loadtxt(
        folder.personal_scores_table, delimiter=",", skiprows=1, usecols=(1, 2), quotechar='"'
    )
    assert [scores["global"], scores["personal"]] == pytest.approx(rows.mean(axis=0))
    assert scores["personal_worst_tenth"] == pytest.approx(np.sort(rows[:, 1])[:2].mean())
    assert scores["personal"] > scores["global"]
    assert f"{scores['personal']:.2%}" in result.report_file.read_text()

    best = int(np.diff(rows).argmax())
    exported = lct_tf.export_run(folder.path, client=f"client {best + 1}").personal_model

    assert exported["int8_accuracy"] == pytest.approx(rows[best, 1], abs=0.05)
    assert exported["int8_accuracy"] > rows[best, 0] + 0.05
    assert json.loads(next(folder.personal_folder.glob("*/*.golden.json")).read_text())["cases"]
    Image.new("L", (32, 32), 128).save(blank := tmp_path / "blank.png")
    assert "unfamiliar" in lct_tf.predict(exported["model_file"], blank)[0]["unsure"]
    with pytest.raises(InputError, match="no client 'nobody'"):
        lct_tf.export_run(folder.path, client="nobody")


def test_a_personal_model_takes_the_calibration_that_is_asked_for(quick, add_photos, tmp_path):
    add_photos(range(80))
    hidden = "    features = keras.layers.Dense(16, 'relu')(features)\n    return"
    (code := tmp_path / "linear.py").write_text(code.read_text().replace("    return", hidden))
    run = lct_tf.federate(**quick, algorithm="fedper", out=tmp_path / "run").folder
    contents = set()
    for method in "minmax", "ema":
        exported = lct_tf.export_run(run, client="client 1", int8_calibration=method).personal_model
        contents.add(Path(exported["model_file"]).read_bytes())
    assert len(contents) == 2


def test_the_first_round_takes_its_own_number_of_images():
    method = MethodSettings(first_round_images="150-500", local_fraction=0.02)
    sizes = [[len(drawn_positions(5000, method, "draw", n, c)) for c in range(30)] for n in (1, 2)]
    assert 150 <= min(sizes[0]) < 200 < 450 < max(sizes[0]) <= 500
    assert set(sizes[1]) == {100}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="This needs LaTeX, with booktabs.")
def test_a_table_of_awkward_names_compiles_under_latex(tmp_path):
    table = [["Setting", "Accuracy (%)"], ["[a] & b_c #1", "9.0 ± 1.0"], [r"*\input{x}~^$", "-"]]
    (tmp_path / "table.tex").write_text(text := as_latex(table, {(1, 1)}, "± is 50% <sure>."))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert r"\textbf{9.0 $\pm$ 1.0}" in text

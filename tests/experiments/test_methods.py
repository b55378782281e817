"""Whole runs of the methods, with the model and the algorithm of docs/own-code.md."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import lct_tf
from lct_tf.runs.folder import RunFolder
from tests.commands import lct, lct_json
from tests.release import commands

GUIDE = (Path(__file__).parents[2] / "docs/own-code.md").read_text()
SMALL = {"clients": 3, "local_epochs": 1, "schedule": "constant", "workers": 1}


@pytest.fixture(scope="module")
def guide(shared_folder):
    """A folder with the guide's files."""
    folder = shared_folder / "my code"
    folder.mkdir(exist_ok=True)
    for name, code in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", GUIDE, re.DOTALL):
        assert len(code.splitlines()) < 40
        if not (folder / name).exists():
            (folder / name).write_text(code)
    return folder


def test_the_guides_command_works_and_personalizes(guide, tmp_path):
    flags = re.search(r"^lct federate (.*)$", GUIDE, re.MULTILINE)[1].split()
    flags += [f"--out={tmp_path}", "--rounds=8", "--personalize=2", "--workers=1", "--beta=0.1"]
    flags += ["--validation_fraction=0"]
    assert lct_json("federate", *flags, cwd=guide)["int8_accuracy"] > 0.7

    rows = list(csv.DictReader((tmp_path / "personal.csv").read_text("utf-8-sig").splitlines()))
    means = {key: np.mean([float(row[key]) for row in rows]) for key in list(rows[0])[2:]}
    assert len(rows) == 10
    assert means["personalized"] > means["federated"] > 0.6 < means["alone"]
    assert "Alone, federated and personalized" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("in_one_process")
def test_the_guides_comparison_tunes_plots_and_scores_each_client(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(guide)
    flags = shlex.split(re.search(r"^lct compare (.*)$", GUIDE, re.MULTILINE)[1])
    quickly = "--rounds=4", "--seeds=2", "--engine=direct", "--workers=1", "--spread=sd"

    plain, mine = commands.lct_json("compare", *flags, *quickly, f"--out={tmp_path}")["rows"]

    tried = [RunFolder(path) for path in tmp_path.glob("Mine-seed0*")]
    best = max(tried, key=lambda run: run.personal_scores()["validation"]["personal"])
    assert len({run.history()[-1]["train_loss"] for run in tried}) == 2
    assert best.config().settings.training.algorithm_options == f"pull={mine['tuned']['pull']}"
    drifts = [RunFolder(run).history()[-1]["algorithm/drift"] for run in mine["runs"]]
    assert (mine["metrics"], plain["metrics"]) == ({"drift": pytest.approx(np.mean(drifts))}, {})
    assert "drift" in (tmp_path / "metrics.svg").read_text()
    assert "own metrics" in lct_tf.report_run(best.path).read_text()
    assert plain["at_clients"]["personal"] == plain["at_clients"]["global"]
    assert "personal models" not in lct_tf.report_run(plain["runs"][0]).read_text()
    personal = mine["at_clients"]["personal"]
    assert personal["mean"] > mine["at_clients"]["global"]["mean"]
    assert mine["sd"] == pytest.approx(np.ptp(mine["accuracies"]) / 2**0.5)
    table = (tmp_path / "comparison.md").read_text()
    assert f"**{100 * personal['mean']:.1f} ± {100 * personal['sd']:.1f}**" in table
    assert "± is the standard deviation over 2 seeds" in table


def test_a_slip_in_a_users_file_is_named_and_leaves_no_run(tmp_path):
    (tmp_path / "mine.py").write_text("def build(training):\n    return 1 / 0\n")
    flags = "--algorithm=mine.py:build", "--engine=direct", "--out=run"
    done = lct("federate", *flags, status=2, cwd=tmp_path)
    assert "mine.py, line 2: ZeroDivisionError" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("in_one_process")
def test_a_comparison_tunes_on_validation_pairs_seeds_and_resumes(guide, tmp_path):
    model = f"{guide / 'my_model.py'}:build"
    settings = {
        "=plain & simple": {"algorithm": "fedavgm", "learning_rate": [1e-9, 0.05]},
        "cwt": {"algorithm": "cwt"},
        "fedkd": {"algorithm": "fedkd", "mentor": model, "rounds": 2},
        "vae": {"top_up": 500, "top_up_below": 0.5, "vae_rounds": 2},
        "wild": {"algorithm": "fedavgm", "learning_rate": 1e30},
    }
    options = SMALL | {"model": model, "rounds": 3, "seeds": 2, "engine": "direct", "out": tmp_path}

    summary = lct_tf.compare(settings, target=0.5, **options)

    plain, cwt, fedkd, vae, wild = summary["rows"]
    assert plain["tuned"] == {"learning_rate": 0.05}
    assert plain["accuracy"] == pytest.approx(np.mean(plain["accuracies"]))
    assert plain["interval"] == pytest.approx(12.706 * np.ptp(plain["accuracies"]) / 2, rel=1e-3)
    assert cwt["gain"] == pytest.approx(cwt["accuracy"] - plain["accuracy"])
    assert plain["bytes_to_target"] == plain["uplink_bytes"] / 3 * plain["rounds_to_target"]
    assert fedkd["uplink_bytes"] / 2 < 0.6 * plain["uplink_bytes"] / 3
    assert (wild["diverged"], wild["accuracy"]) == (2, None)
    first, second, other = (
        RunFolder(run).partition().train for run in [*plain["runs"], vae["runs"][0]]
    )
    assert first.tolist() == other.tolist() != second.tolist()
    assert "Generated images" in lct_tf.report_run(vae["runs"][0]).read_text()
    assert r"=plain \& simple (learning\_rate=0.05)" in (tmp_path / "comparison.tex").read_text()
    assert '"\'=plain & simple"' in (tmp_path / "comparison.csv").read_text("utf-8-sig")

    # The mentors are stored too: without its last round, a run comes to the same weights again.
    interrupted = RunFolder(fedkd["runs"][0])
    expected = interrupted.checkpoints.latest()
    (interrupted.path / "checkpoints/round-0000002.npz").unlink()
    assert lct_tf.compare(settings, target=0.5, **options)["rows"][0] == plain
    np.testing.assert_equal(vars(interrupted.checkpoints.latest()), vars(expected))


@pytest.mark.usefixtures("in_one_process")
def test_a_student_learns_from_a_teacher_that_has_not_seen_its_test_images(
    guide, finished_run, tmp_path
):
    options = SMALL | {"model": f"{guide / 'my_model.py'}:build", "engine": "direct", "rounds": 4}
    options |= {"algorithm": "distill", "teacher": finished_run, "alpha": 0}
    assert lct_tf.federate(seed=1, out=tmp_path, **options).test_accuracy > 0.5
    assert set(RunFolder(tmp_path).partition().test) == set(
        RunFolder(finished_run).partition().test
    )


@pytest.mark.usefixtures("in_one_process")
def test_a_run_of_litert_clients_learns(guide, tmp_path):
    options = SMALL | {"model": f"{guide / 'my_model.py'}:build", "engine": "direct", "rounds": 4}
    options |= {"algorithm": "fedavgm"}
    assert lct_tf.federate(client_runtime="litert", out=tmp_path, **options).test_accuracy > 0.7


@pytest.mark.usefixtures("in_one_process")
def test_fedrev_sends_and_exports_a_smaller_model_also_after_resuming(tmp_path):
    options = SMALL | {"model": "vit-2/4", "algorithm": "fedrev", "engine": "direct"}
    options |= {"prune_every": 2, "prune_sigmas": 0, "local_epochs": 0.2, "out": tmp_path}
    whole = lct_tf.federate(rounds=2, **options)
    pruned = lct_tf.federate(rounds=3, **options)
    first, second, third = (r["uplink_bytes"] for r in RunFolder(tmp_path).metrics.read())
    assert (
        first
        == second
        > third
        == pytest.approx(12 * lct_tf.load_model(tmp_path).count_params(), abs=100)
    )
    assert pruned.int8_bytes < whole.int8_bytes - 16_000


def test_a_private_run_draws_fresh_noise_and_keeps_counting(guide, tmp_path):
    import dp_accounting

    options = SMALL | {
        "model": f"{guide / 'my_model.py'}:build",
        "algorithm": "fedavg",  # Its step is the noisy mean itself.
        "clients_per_round": 2,
        "rounds": 2,
    }
    options |= {"noise_multiplier": 1.5, "update_clip_norm": 0.1, "out": tmp_path}
    lct_tf.federate(**options)
    lost = lct_tf.load_model(tmp_path).get_weights()[0]
    (tmp_path / "checkpoints/round-0000002.npz").unlink()

    result = lct_tf.federate(**options)

    assert np.std(lct_tf.load_model(tmp_path).get_weights()[0] - lost) > 1.5 * 0.1 / 2
    one_round = dp_accounting.PoissonSampledDpEvent(2 / 3, dp_accounting.GaussianDpEvent(1.5))
    expected = dp_accounting.pld.PLDAccountant().compose(one_round, 3).get_epsilon(1e-5)
    assert result.epsilon == json.loads((tmp_path / "privacy.json").read_text())["epsilon"]
    assert result.epsilon == pytest.approx(expected, rel=1e-3)

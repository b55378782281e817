import json

import pytest

import lct_tf


def test_a_loss_that_runs_away_is_reported_everywhere(tmp_path, in_one_process, caplog):
    options = {"algorithm": "fedadam", "server_learning_rate": 0.5, "solve_head": False}
    options |= {"model": "vit-lite-1/4", "clients": 2, "rounds": 3, "local_epochs": 0.2}

    lct_tf.federate(**options, out=tmp_path)

    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    first, *_, last = (json.loads(line)["train_loss"] for line in lines)
    assert last > 10 * first
    during, after = (line for line in caplog.messages if "diverged" in line)
    assert "in round 2." in during
    warning = f"the loss rose from {first:.3g} in round 1 to {last:.3g} in round 3."
    assert warning in after
    for name in "result.json", "report.html", "model_card.md":
        assert warning in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("losses", "options"),
    [
        ([2.4, 0.001, 0.9], {}),  # A hard cohort, late in a run.
        ([9.0, 8.0, 8.5], {}),  # It started high.
        ([0.3, 150, 0.4], {}),  # It recovered.
        ([40, 2, 9], {"class_weights": ",".join(["50"] * 10)}),
    ],
)
def test_ordinary_losses_raise_no_alarm(losses, options):
    from lct_tf.runs.divergence import divergence
    from lct_tf.settings import Settings

    records = [{"round": number, "train_loss": loss} for number, loss in enumerate(losses, 1)]
    assert divergence(records, Settings.pick(options), classes=10) is None

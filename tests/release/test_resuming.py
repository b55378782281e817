"""Runs that a release left half-finished go on to the weights that it reached."""

import contextlib
import importlib.util
import os

import pytest

import lct_tf
from tests.inline import InlineRunner
from tests.release.outputs import folder_keys, keys, missing
from tests.release.phones import run_on_phones
from tests.release.recordings import read_json, recorded_names
from tests.release.sites import SITES, can_isolate, run_at_sites, site_folder
from tests.release.weights import assert_same_model, sampled_model

HAS_TFF = bool(importlib.util.find_spec("tensorflow_federated"))
_COUNTS = "rounds", "kept_round", "examples_trained"


def engine_for(release, name):
    """TFF compiles slowly, so it resumes one run of each engine, or all with LCT_RELEASE_TFF=1."""
    wants_tff = release == "c28a4a9" and name in ("private", "own_code")
    return "tff" if HAS_TFF and (wants_tff or os.environ.get("LCT_RELEASE_TFF")) else "direct"


@contextlib.contextmanager
def resuming(recording, run, name):
    """Gives what the release recorded under `name`, and then checks the finished run against it."""
    expected = recording.expected(name)
    result = expected.get("result") or expected["printed"]["serve"]
    before = sampled_model(run) if 0 < expected["rounds_done"] < result["kept_round"] else None
    done = rounds_done(run, expected)

    yield expected

    assert_same_model(run, recording.weights_file(name), before)
    assert rounds_done(run, expected) == done, "It began again."
    assert read_json(run / "config.json")["format_version"] == 3
    assert missing(expected.get("folder", []), folder_keys(run)) == []
    if "test_images" in expected:
        assert read_json(run / "scores.json")["examples"] == expected["test_images"]
    if theirs := expected.get("privacy"):
        ours = read_json(run / "privacy.json")
        assert (ours["noised_rounds"], ours["delta"]) == (theirs["noised_rounds"], theirs["delta"])
        # A tighter accountant may lower epsilon, but not by half.
        assert theirs["epsilon"] / 2 < ours["epsilon"] <= theirs["epsilon"] * 1.000001
        assert read_json(run / "result.json")["epsilon"] == ours["epsilon"]


def rounds_done(run, expected):
    """Their wall times would differ if they were done again."""
    records = read_json(run / "metrics.jsonl")[: expected["rounds_done"]]
    return [(record["round"], record["seconds"]) for record in records]


@pytest.mark.parametrize(
    ("release", "name"), [(r, n.removeprefix("resume-")) for r, n in recorded_names("resume-*")]
)
def test_a_run_resumes_to_the_same_weights(recording_of, release, name, request):
    recording, engine = recording_of(release), engine_for(release, name)
    if (release, name, engine) == ("c28a4a9", "private", "direct"):
        pytest.skip("The first release's private runs need TFF.")
    if name != "default" and engine == "direct":
        request.getfixturevalue("in_one_process")

    with resuming(recording, run := recording.run(name), f"resume-{name}") as expected:
        result = lct_tf.federate(**expected["options"] | {"engine": engine}, out=run, workers=1)

    assert result.engine == engine
    assert [getattr(result, key) for key in _COUNTS] == [expected["result"][key] for key in _COUNTS]
    assert [key for key in expected["result"] if not hasattr(result, key)] == []
    assert {result.model_file.parent, result.report_file.parent, result.folder} == {run}
    assert result.model_file.stat().st_size == result.int8_bytes == result.exports["int8"]["bytes"]
    assert result.report_file.is_file()
    assert result.personal == []
    assert result.personal_scores == pytest.approx(expected["result"].get("personal_scores"))
    if name == "private":  # It still counts the round that it lost.
        assert read_json(run / "privacy.json")["noised_rounds"] == result.rounds + 1


@pytest.mark.skipif(not importlib.util.find_spec("flwr"), reason="Real sites need Flower.")
@pytest.mark.parametrize(("release", "name"), recorded_names("*sites"))
def test_a_run_at_sites_resumes_with_its_keys_and_invitations(recording_of, release, name):
    if not can_isolate():
        pytest.skip("This opens ports, and no network namespace can be made here to hold them.")
    recording = recording_of(release)
    run = recording.run(name)
    logs = {site: site_folder(run, site) / "sent.log" for site in SITES}
    sent = {site: log.read_text() for site, log in logs.items()}

    with resuming(recording, run, name) as expected:
        printed = run_at_sites(run, expected["options"])

    assert missing(keys(expected["printed"]), keys(printed)) == []
    for folder, recorded in expected["folders"].items():
        assert missing(recorded, folder_keys(recording.run(folder))) == []
    for site in SITES:
        assert logs[site].read_text().startswith(sent[site])
        ours, theirs = (each[site]["federated"] for each in (printed, expected["printed"]))
        assert ours["examples"] == theirs["examples"]


@pytest.mark.parametrize(("release", "name"), recorded_names("*phones"))
def test_a_run_on_phones_resumes_with_its_keys_and_tokens(
    recording_of, release, name, in_one_process, monkeypatch
):
    monkeypatch.setattr("lct_tf.federated.runner.LocalRunner", lambda _: InlineRunner())
    monkeypatch.setattr("lct_tf.quiet.muted_stderr", contextlib.nullcontext)  # Not for threads.
    recording = recording_of(release)

    with resuming(recording, run := recording.run(name), name) as expected:
        served = run_on_phones(run, expected["options"], expected["tokens"])

    assert served["links"] == expected["links"]  # They hold the invitation and the key's hash.
    assert missing(keys(expected["result"]), keys(served["result"])) == []
    for key in *_COUNTS, "sites":
        assert served["result"][key] == expected["result"][key]

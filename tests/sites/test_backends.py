"""Every algorithm, aggregator and stage gives at real sites what it gives in simulation."""

import concurrent.futures
import json
import re

import numpy as np
import pytest
from sklearn.datasets import load_digits

import lct_tf
from lct_tf import InputError
from lct_tf.data import pixels
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated.algorithms import ALGORITHMS
from lct_tf.federated.plan import global_weights
from lct_tf.runs.folder import RunFolder

TINY = """
import keras
from lct_tf.layers import Encoder

def build(shape, classes, trainable=True):
    pixels = keras.Input(shape)
    flat = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(pixels))
    wide = keras.layers.Dense(512, "relu", trainable=trainable, name="backbone")(flat)
    tokens = keras.layers.Reshape((4, 16))(keras.layers.Dense(64)(wide))
    features = keras.layers.GlobalAveragePooling1D()(Encoder(16, 4, 8, 0.0)(tokens))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features))

def frozen(shape, classes):
    return build(shape, classes, False)
"""
SITES = "a", "b", "c"
EARLIER, CHECKPOINT, BACKBONE = "an earlier run", "a checkpoint", "a backbone"
PHOTOS = {"model": None, "backbone": BACKBONE, "image_size": 16, "solve_head": None}
CASES = {
    "fedavg": {
        "algorithm": "fedavg",
        "keep": "best",
        "personalize": 1,
        "int8_calibration": "percentile",
    },
    "fedavgm": {"algorithm": "fedavgm", "solve_head": True},
    "fedadam": {"algorithm": "fedadam", "aggregator": "median"},
    "fedprox": {"algorithm": "fedprox", "aggregator": "trimmed"},
    "scaffold": {"algorithm": "scaffold", "clients_per_round": 2, "rounds": 3},
    "muon": {"algorithm": "muon"},
    "fednova": {"algorithm": "fednova"},
    "feddyn": {"algorithm": "feddyn", "algorithm_options": "alpha=0.1"},
    "moon": {"algorithm": "moon"},
    "fedper": {"algorithm": "fedper"},
    "fedbn": {"algorithm": "fedbn", "model": "lct-fast"},
    "ditto": {"algorithm": "ditto", "clients_per_round": 2},
    "muon, secure sum, litert": {
        "algorithm": "muon",
        "model": "lct-fast-2",
        "secure_sum": True,
        "client_runtime": "litert",
    },
    "cwt": {"algorithm": "cwt", "qat_rounds": 1},
    "fedrev": {"algorithm": "fedrev", "prune_every": 1, "prune_sigmas": 0},
    "fedkd": {"algorithm": "fedkd", "compression_bits": 8},
    "distill": {"algorithm": "distill", "teacher": EARLIER},
    "checkpoint teacher": {"algorithm": "distill", "teacher": CHECKPOINT, "solve_head": True},
    "photos": PHOTOS | {"algorithm": "fedsgd", "rounds": 3, "optimizer": "sgd"},
    "backbone teacher": {"algorithm": "distill", "teacher": BACKBONE, "solve_head": True},
    "clipping": {"update_clip_norm": 0.05},
    "zeroing": {"zeroing_norm": 1e-3},
    "compression": {"compression_bits": 6},
    "privacy": {"noise_multiplier": 1e-7, "update_clip_norm": 0.05},
    "secure sum": {"secure_sum": True, "solve_head": True, "algorithm": "scaffold"},
    "pruning": {"start": EARLIER, "prune_share": 0.5, "importance": "taylor"},
    "top-up": {"top_up": 50, "top_up_below": 0.5, "vae_rounds": 2},
    "litert": {"client_runtime": "litert", "dropout": 0},
    "head only": {"start": EARLIER, "head_only": True, "client_runtime": "litert", "dropout": 0},
}
EXPORTED = "fedavg", "privacy", "pruning", "photos", "fedper"


@pytest.fixture
def both(threads, tmp_path):
    """Runs the same options in simulation and at three skewed sites."""
    (code := tmp_path / "tiny.py").write_text(TINY)
    digits = load_digits(n_class=3)
    images, labels = np.uint8(digits.images * 15)[:240], digits.target[:240]
    owners = np.array(SITES)[(labels + (np.random.RandomState(0).rand(240) < 0.4)) % 3]
    splits = np.array(["train", "train", "val", "test"])[np.arange(240) % 4]
    for name in "all", *SITES:
        columns = {"images": images, "labels": labels} | (
            {"client_ids": owners} if name == "all" else {}
        )
        rows = {split: (splits == split) & ((owners == name) | (name == "all")) for split in splits}
        parts = {f"{s}_{key}": each[rows[s]] for s in rows for key, each in columns.items()}
        np.savez(tmp_path / f"{name}.npz", **parts)
    common = {"model": f"{code}:build", "rounds": 2, "local_epochs": 1, "learning_rate": 0.02}
    common |= {"algorithm": "fedavgm"}
    common |= {"solve_head": False, "batch_size": 16, "progress": False}

    def simulate(out, **options):
        lct_tf.federate(dataset=tmp_path / "all.npz", out=tmp_path / out, **common | options)
        return RunFolder(tmp_path / out)

    def at_sites(out, consent="feature_sums,gradients", quorum=3, **options):
        options = {name: each for name, each in (common | options).items() if each is not None}
        hub = threads.serve(out, "a,b,c", classes="0,1,2", quorum=quorum, **options)
        own = {"code": code, "consent": consent, "patience": 0.1}
        sites = [threads.join(s, f"{out}-{s}", dataset=tmp_path / f"{s}.npz", **own) for s in SITES]
        concurrent.futures.wait([hub, *sites])
        hub.result()
        return RunFolder(tmp_path / out)

    return simulate, at_sites


@pytest.fixture
def without_export(monkeypatch):
    """Saves four conversions to TFLite. The sites then give up waiting for the model."""
    monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: None)


def sent_bytes(folder, task):
    return list(
        map(
            int,
            re.findall(
                rf"(\d+) bytes.*\n +{task}:", (folder / "sent.log").read_text().replace(",", "")
            ),
        )
    )


def test_no_algorithm_is_left_out():
    assert {options.get("algorithm") for options in CASES.values()} >= set(ALGORITHMS)


@pytest.mark.parametrize("case", CASES)
def test_sites_match_the_simulation(
    case, both, checkpoints, backbone, tmp_path, request, caplog, monkeypatch
):
    if case not in EXPORTED:
        request.getfixturevalue("without_export")
    # These sites are too small to tell of their thumbnails, which a simulation's clients always do.
    monkeypatch.setattr("lct_tf.federated.tasks.thumbnail_sums.FEWEST_IMAGES", 1)
    if case.startswith("muon, secure"):
        # Where a gradient is zero, the server's step magnifies the sum's random rounding some 500
        # times. A narrower range has finer steps.
        monkeypatch.setattr("lct_tf.backends.sites.secure_sum._FIRST_RANGE", 2.0)
    (simulate, at_sites), options = both, CASES[case]
    stand_ins = {CHECKPOINT: checkpoints / "vit", BACKBONE: backbone}
    if EARLIER in options.values():
        stand_ins[EARLIER] = simulate("earlier", dropout=0).path
    options = {name: stand_ins.get(each, each) for name, each in options.items()}
    options |= {"mentor": f"{tmp_path}/tiny.py:build"} if case == "fedkd" else {}

    theirs, ours = simulate("simulated", **options), at_sites("real", **options)

    found, wanted = (global_weights(each.kept_checkpoint().state) for each in (ours, theirs))
    assert found.keys() == wanted.keys()
    for path, each in wanted.items():
        # Solving magnifies the secure sum's rounding.
        tolerance = (
            1e-3 * np.abs(each).max() if (case, "head") == ("secure sum", path[10:14]) else 1e-5
        )
        np.testing.assert_allclose(found[path], each, atol=tolerance, err_msg=path)
    for name in "test_accuracy", "examples", "clients", "head":
        assert [r.get(name) for r in ours.history()] == [r.get(name) for r in theirs.history()]
    if case in EXPORTED:
        files = ours.model_file, theirs.model_file, tmp_path / "real-a" / ours.model_file.name
        images = np.load(tmp_path / "all.npz")["test_images"][..., None]
        images = np.stack([pixels.fit(each, ours.config().image_shape[:2]) for each in images])
        answers = [PhoneModel(file.read_bytes()).probabilities(images) for file in files]
        np.testing.assert_allclose(answers[1:], [answers[0]] * 2, atol=0.02 * (case == "privacy"))
        assert ours.rule() == theirs.rule()
        for name in "kept_round", "epsilon", "test_accuracy":
            assert ours.result()[name] == theirs.result()[name]
    assert (ours.history()[-1].get("head") == "solved") == bool(options.get("solve_head"))
    assert "has no record" not in caplog.text
    assert ours.personal() == theirs.personal()
    assert ours.personal_scores() == theirs.personal_scores()
    assert bool(ours.personal_scores()) == (case in ("fedper", "fedbn", "ditto"))
    assert (tmp_path / "real-a/personal_models/model_int8.tflite").exists() == (case == "fedper")
    assert len(ours.personal()) == 3 * ("personalize" in options)
    is_pruned = any(each.size < 16 for path, each in found.items() if "query.bias" in path)
    assert is_pruned == (case in ("fedrev", "pruning"))
    if case == "privacy":  # No calibration or feature sums were asked for.
        kinds = re.findall(
            r"^    (\w+): [a-z]", (tmp_path / "real-a" / "sent.log").read_text(), re.M
        )
        assert set(kinds) == {"describe", "prepare", "train", "evaluate", "score", "finish"}


@pytest.mark.usefixtures("without_export")
def test_without_consent_the_last_layer_stays_unsolved_and_the_coordinator_says_why(both, caplog):
    # The recipe solves the last layer only of models that it knows.
    default = {"model": "vit-lite-1/4", "solve_head": None}
    assert "head" not in both[1]("quiet", consent=None, **default).history()[-1]
    assert "--consent=feature_sums at a, b, c" in caplog.text
    assert "head" in both[1]("open", consent="feature_sums", **default).history()[-1]


@pytest.mark.usefixtures("without_export")
def test_compression_and_factors_shrink_what_crosses_the_wire(both, tmp_path):
    mentor = {"algorithm": "fedkd", "mentor": f"{tmp_path}/tiny.py:build"}
    for out, options in ("plain", {}), ("bits", {"compression_bits": 6}), ("factors", mentor):
        both[1](out, rounds=1, **options)
    [plain], [bits], [factors] = (
        sent_bytes(tmp_path / f"{out}-a", "train") for out in ("plain", "bits", "factors")
    )
    assert bits < plain / 4
    assert factors < plain / 2


@pytest.mark.usefixtures("without_export")
def test_frozen_weights_go_to_a_site_once_and_never_come_back(both, threads, tmp_path):
    both[1]("run", model=f"{tmp_path}/tiny.py:frozen", rounds=3)
    requests = [request for out, request in threads.requests if out == "run-a"]
    assert sum(any("backbone" in path for path in each.arrays) for each in requests) == 1
    assert max(sent_bytes(tmp_path / "run-a", "train")) < 4 * (512 * 64 + 64 * 512 / 4)


def test_a_site_evaluates_the_model_on_its_own_folder(both, tmp_path):
    both[1]("run")
    own = json.loads((tmp_path / "run-a" / "result.json").read_text())
    scores = lct_tf.evaluate_run(tmp_path / "run-a")
    assert (scores["test_accuracy"], scores["kept_round"]) == (own["federated"]["accuracy"], 2)
    assert scores["int8_accuracy"] == pytest.approx(scores["test_accuracy"], abs=0.11)
    assert json.dumps(lct_tf.evaluate_run(tmp_path / "run-a", split="validation"))
    private = {"noise_multiplier": 1, "update_clip_norm": 1, "start": tmp_path / "run"}
    with pytest.raises(InputError, match="would void --noise_multiplier"):
        lct_tf.serve(sites="a,b,c", classes="0,1,2", out=tmp_path / "next", **private)
    moved = (tmp_path / "a.npz").rename(tmp_path / "moved.npz")
    assert lct_tf.evaluate_run(tmp_path / "run-a", dataset=moved) == scores
    with pytest.raises(InputError, match="does not hold the data"):
        lct_tf.evaluate_run(tmp_path / "run-a", dataset=tmp_path / "b.npz")


def test_a_site_that_lost_its_state_is_told_where_it_was(both, threads, tmp_path):
    def lose_it(out, request):
        for path in tmp_path.glob("run-a/state/*/1.npz") if request.kind == "evaluate" else ():
            path.unlink()

    threads.refuses = lose_it
    with pytest.raises(lct_tf.RunError):
        both[1]("run", algorithm="scaffold", evaluate_every=1, patience=20)
    assert "no longer holds what it began with" in (tmp_path / "run-a" / "sent.log").read_text()


@pytest.mark.usefixtures("without_export")
def test_a_site_that_misses_a_stage_does_not_spoil_the_run(both, threads, caplog):
    threads.refuses = lambda out, request: out[-1] == "c" and request.kind in absent
    absent = {"feature_sums"}  # It holds most of the third class.
    first = both[1]("first", quorum=2, solve_head=True)
    assert first.history()[-1]["head"] == "trained"
    assert "absent clients hold most of some class" in caplog.text

    absent = {"teach"}
    taught = both[1]("taught", quorum=2, algorithm="distill", teacher=first.path)
    assert [record["sites"] for record in taught.history()] == [["a", "b"]] * 2
    assert not [r for out, r in threads.requests if (out, r.kind) == ("taught-c", "train")]


@pytest.mark.usefixtures("without_export")
def test_a_site_that_leaves_loses_its_turn_in_cwt(both, threads, tmp_path):
    def revoke(out, request):
        if (out, request.kind) == ("run-a", "train") and request.inputs()["round"] == 2:
            lct_tf.serve(revoke="c", keys=tmp_path / "keys", out=tmp_path / "run")

    threads.refuses = revoke
    run = both[1]("run", quorum=2, algorithm="cwt")
    assert [record["sites"] for record in run.history()] == [["a", "b", "c"], ["a", "b"]]


@pytest.mark.parametrize("secure_sum", [False, True])
def test_sites_add_their_own_noise_and_need_no_consent_for_it(
    secure_sum, both, backbone, without_export, tmp_path
):
    options = PHOTOS | {"backbone": backbone, "rounds": None, "secure_sum": secure_sum}
    run = both[1]("real", consent=None, epsilon=10, public_start=True, **options)

    [record] = run.history()
    assert record["head"] == "solved"
    assert 9.9 < run.privacy()["epsilon"] <= 10
    assert "feature_sums" not in (tmp_path / "real-a" / "sent.log").read_text()
    # Most bins of the lengths are empty, so all that they hold is noise.
    kept = [np.load(path) for path in tmp_path.glob("real-?/state/*/kept_regression.npz")]
    noise = np.concatenate([each["lengths"][-15:] for each in kept])
    wanted = run.privacy()["noise_multipliers"]["lengths"] / (2**0.5 if secure_sum else 1)
    assert len(kept) == 3
    assert 0.5 < noise.std() / wanted < 1.6


def test_photos_are_learned_without_a_solved_layer_where_consent_is_lacking(
    both, backbone, without_export, caplog
):
    run = both[1]("real", consent=None, **PHOTOS | {"backbone": backbone})
    assert "The last layer is not solved" in caplog.text
    assert [(bool(each["examples"]), each.get("head")) for each in run.history()] == [(1, None)] * 2


def test_too_little_noise_is_no_way_around_consent(both, backbone):
    with pytest.raises(InputError, match="needs --secure_sum here, or --consent=feature_sums"):
        both[1](
            "real",
            consent=None,
            **PHOTOS | {"backbone": backbone, "rounds": None},
            epsilon=50,
            public_start=True,
        )

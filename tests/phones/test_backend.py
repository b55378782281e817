"""Whole runs with scripted phones, against the simulation of the same split."""

import concurrent.futures
import contextlib
import functools
import json
import threading
import time

import numpy as np
import pytest

import lct_tf
from benchmarks.phones.coordinator import free_address
from benchmarks.phones.scripted import ScriptedPhone
from lct_tf import files, pipeline
from lct_tf.backends.phones.disclosures import disclosures
from lct_tf.backends.phones.roster import Phone
from lct_tf.data import pixels
from lct_tf.federated import privacy, tasks
from lct_tf.federated.job import Job
from lct_tf.federated.tasks import thumbnail_sums
from lct_tf.federated.worker import Worker
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import AggregationSettings, SplitSettings
from lct_tf.training import private_head
from tests.inline import InlineRunner
from tests.phones import holdings

DIGITS = holdings.digits_by_class(40)


def tiny(image_shape, classes):
    import keras

    pixels = keras.Input(image_shape)
    maps = keras.layers.Conv2D(6, 3, 2, activation="relu", name="conv")(pixels / 128 - 1)
    return keras.Model(
        pixels, keras.layers.Dense(classes, name="head")(keras.layers.Flatten()(maps))
    )


TRAINING = {"model": f"{__file__}:tiny", "image_size": 8, "rounds": 4, "shift": 0.2, "mirror": True}


@pytest.fixture
def serve(in_one_process, monkeypatch, tmp_path):
    """Runs the coordinator here, and on threads a phone for each function of it and a task."""
    monkeypatch.setattr("lct_tf.web.pages.runtime_files", dict)
    monkeypatch.setattr("lct_tf.federated.runner.LocalRunner", lambda _: InlineRunner())
    monkeypatch.setattr("lct_tf.backends.phones.handout._FAREWELL_SECONDS", 0.3)
    monkeypatch.setattr("lct_tf.quiet.muted_stderr", contextlib.nullcontext)  # Not for threads.
    address, secrets = free_address(), tmp_path / "run-keys/phone_secrets.json"

    def crowd(behaviours, by_class):
        while not secrets.exists():
            time.sleep(0.05)
        link = f"https://{address}/#invitation={json.loads(secrets.read_text())['invitation']}"
        owned = (holdings.holding(by_class, classes) for classes in holdings.OWN_CLASSES * 2)
        phones = [ScriptedPhone(link, *next(owned)) for _ in behaviours]
        for phone in phones:
            phone.join()
        pairs = zip(phones, behaviours, strict=True)
        return threads.map(
            lambda pair: pair[0].take_part(functools.partial(pair[1], pair[0])), pairs
        )

    def serve(*behaviours, by_class=DIGITS, **options):
        phones = threads.submit(crowd, behaviours, by_class)
        options |= {"start_at": len(behaviours), "address": address, "patience": 60, "deadline": 60}
        classes = ",".join(holdings.NAMES)
        result = lct_tf.serve(phones=True, classes=classes, out=tmp_path / "run", **options)
        assert set(phones.result()) == {result.model_file.read_bytes()}
        return result

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        yield serve


def honest(phone, task):
    phone.answer(task, phone.perform(task))


def test_every_task_gives_what_it_gives_in_a_simulation(serve, monkeypatch, tmp_path):
    ranges, calibrate = [], pipeline.calibrate
    monkeypatch.setattr(
        pipeline, "calibrate", lambda *given: ranges.append(calibrate(*given)) or ranges[-1]
    )
    options = TRAINING | {"solve_head": True, "format": "integer", "evaluate_every": 1}
    options["unfamiliar_share"] = 0  # No phone has the 100 images for that.
    ours = serve(honest, honest, honest, **options)
    theirs = holdings.simulate(DIGITS, tmp_path / "simulated", **options)

    weights = [holdings.weights_of(each.folder) for each in (ours, theirs)]
    assert holdings.largest_difference(*weights) < 1e-3  # Solving the head magnifies rounding.
    assert holdings.largest_difference(*ranges) < 1e-2
    ours, theirs = RunFolder(ours.folder), RunFolder(theirs.folder)
    for own, simulated in zip(ours.history(), theirs.history(), strict=True):
        for name in simulated.keys() - {"seconds"}:
            assert own[name] == pytest.approx(simulated[name], abs=1e-5), name
    assert ours.history()[-1]["head"] == "solved"
    for name in "confusion", "top5_accuracy", "examples":
        assert ours.scores()[name] == theirs.scores()[name]
    assert ours.scores()["auc"] == pytest.approx(theirs.scores()["auc"], abs=0.01)
    assert ours.rule() == theirs.rule()
    for name in "calibration_error", "low_confidence_share":
        assert ours.scores()[name] == pytest.approx(theirs.scores()[name], abs=0.002)
    for form in "int8", "integer":
        assert ours.exports()[form]["accuracy"] == theirs.exports()[form]["accuracy"] > 0.8


NEW_TASK = """
import numpy as np
from lct_tf.federated.task import OnPhones, Task
from lct_tf.on_device.scripts import call, outputs


def run(client, inputs):
    logits = client.worker.outputs(inputs["weights"], client.shard.own)[-1]
    return {"energy": np.square(logits).sum(axis=0)}


def script(request):
    calls = [call(request.model, "energy", ["energy"], **outputs("logits"))]
    return request.by_image({"energy": (request.classes,)}, lambda *_: calls, lambda _, sums: sums)


def signatures(classes, features):
    return {"energy": (lambda logits: {"energy": logits[0] * logits[0]}, {"logits": (1, classes)})}


on_phones = OnPhones("Its squared scores.", script, signatures)
TASK = Task("energy", "squared logits", run, on_phones=on_phones)
"""


def test_a_new_task_takes_one_new_file_for_phones_too(serve, monkeypatch, tmp_path):
    (tmp_path / "energy.py").write_text(NEW_TASK)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    totals = []

    def ask(run):
        run.backend.load(run.job)
        answers = run.backend.gather(tasks.registry()["energy"], {"weights": run.latest_weights})
        totals.append(sum(each["energy"] for _, each in answers))

    monkeypatch.setattr(pipeline, "personalize", ask)
    options = TRAINING | {"rounds": 1}
    serve(honest, honest, honest, **options)
    holdings.simulate(DIGITS, tmp_path / "simulated", **options)
    np.testing.assert_allclose(*totals, rtol=1e-3)
    assert "Its squared scores." in disclosures(AggregationSettings()).values()


def test_phones_fit_the_threshold_and_the_gaussians_of_a_simulation(
    serve, backbone, monkeypatch, tmp_path
):
    monkeypatch.setattr(thumbnail_sums, "FEWEST_IMAGES", 10)
    monkeypatch.setattr(holdings, "NAMES", ["a", "b"])
    monkeypatch.setattr(holdings, "OWN_CLASSES", ([0, 1], [1]))
    options = {"backbone": backbone, "image_size": 16, "head_only": True, "min_sensitivity": 0.8}
    images = [np.stack([pixels.fit(each, (16, 16)) for each in own]) for own in DIGITS[2:4]]
    options |= {"validation_fraction": 0.3, "format": "integer", "max_int8_drop": 1}

    ours = serve(honest, honest, by_class=images, **options)
    theirs = holdings.simulate(images, tmp_path / "simulated", **options)

    assert ours.rule["unfamiliar_by"] == theirs.rule["unfamiliar_by"]
    assert {"features", "thumbnail"} < set(ours.rule["unfamiliar_by"])
    assert ours.rule["temperature"] == theirs.rule["temperature"]
    thresholds = (each.rule["operating_point"]["threshold"] for each in (ours, theirs))
    assert next(thresholds) == pytest.approx(next(thresholds), abs=0.01)
    for name in "confusion", "float_accuracy", "unfamiliar_share", "accuracy_when_sure":
        assert RunFolder(ours.folder).scores()[name] == RunFolder(theirs.folder).scores()[name]
    assert ours.exports["integer"]["accuracy"] == theirs.exports["integer"]["accuracy"]


def test_a_phone_whose_numbers_dwarf_the_others_is_named_and_left_out(serve, caplog):
    def inflating(phone, task):
        vector = phone.perform(task)
        if task["name"] in ("train", "feature_sums", "extremes"):
            vector[2:] *= 1e5
        phone.answer(task, vector.clip(-1e11, 1e11))  # More is refused unread.

    result = serve(
        honest, honest, honest, inflating, **TRAINING, solve_head=True, validation_fraction=0
    )
    assert [each["rounds"] for each in result.sites] == [4, 4, 4, 0]
    assert caplog.messages.count("Phone 4 sent an update of an absurd size.") == 3
    assert caplog.messages.count("Phone 4 sent sums of an absurd size.") == 2
    assert not RunFolder(result.folder).scores()["capped_clients"]
    assert result.int8_accuracy > 0.8


def test_a_private_run_keeps_its_ledger_and_asks_for_no_ranges(serve):
    asked = set()

    def noting(phone, task):
        asked.add(task["name"])
        honest(phone, task)

    private = {"noise_multiplier": 0.01, "update_clip_norm": 1, "max_int8_drop": 1}
    result = serve(noting, noting, noting, **TRAINING, **private)
    assert RunFolder(result.folder).privacy()["noised_rounds"] == 4
    assert result.epsilon > 0
    assert asked == {"train", "evaluate", "score"}


def test_sums_for_epsilon_are_numpys_and_get_their_noise_once(
    serve, backbone, monkeypatch, tmp_path
):
    noise, deviations, noisy = {}, [], private_head.noisy

    def noting(sums, deviation):
        result = noisy(sums, deviation)
        noise.update({name: result[name] - sums[name] for name in sums})
        deviations.append(deviation)
        return result

    monkeypatch.setattr(private_head, "noisy", noting)
    options = {"backbone": backbone, "image_size": 8, "epsilon": 4, "max_int8_drop": 1}
    options["public_start"] = True  # The tests' backbone is no published one.
    result = serve(honest, honest, honest, **options)
    assert deviations == pytest.approx([1.08] * 2, abs=0.01)  # The Gaussian one at 4 and 1e-5.
    assert 3.9 < result.epsilon <= 4

    folder, weights = RunFolder(result.folder), holdings.weights_of(result.folder)
    images, labels, splits = [], [], folder.config().settings.splits
    assert splits.independent_splits
    phones = [Phone(**n) for n in json.loads((folder.path / "phones.json").read_text())["phones"]]
    for phone, classes in zip(phones, holdings.OWN_CLASSES, strict=True):
        rows = phone.rows(splits)["train"]
        images.append(holdings.holding(DIGITS, classes)[0][rows])
        labels.extend(phone.labels[rows])
    one_hot = np.eye(5)[labels]
    worker = Worker(np.concatenate(images), Job(folder.config(), [0.2] * 5), None)
    features, ones = worker.features(weights, np.arange(len(one_hot))), np.ones(len(one_hot))
    kept = files.read_arrays(folder.clients_folder / "all/kept_direction.npz")
    kept |= files.read_arrays(folder.clients_folder / "all/kept_regression.npz")
    direction = kept["direction"]
    expected = private_head.direction_sums(features, ones)
    expected |= private_head.regression_sums(features, one_hot, ones, direction)
    assert holdings.largest_difference({n: kept[n] - noise[n] for n in noise}, expected) < 1e-2
    assert np.abs(noise["direction"]).mean() > 1

    again = privacy.total_once(folder, folder.config().settings, "direction", pytest.fail)
    assert (again.sums["direction"] == direction).all()


def test_in_a_private_run_no_photograph_moves_another_between_splits():
    settings = SplitSettings(validation_fraction=0.1, independent_splits=True)

    def splits(*counts, secret="a"):
        rows = Phone(1, secret, list(counts)).rows(settings)
        by_row = {row: split for split, each in rows.items() for row in each.tolist()}
        return [by_row[row] for row in range(sum(counts))]

    for size in range(1, 30):
        larger = splits(size + 1, 9)
        assert larger[:size] + larger[size + 1 :] == splits(size, 9)
    many = splits(10_000)
    shares = [many.count(split) / len(many) for split in ("train", "validation", "test")]
    assert shares == pytest.approx([0.72, 0.08, 0.2], abs=0.015)
    assert many != splits(10_000, secret="b")


def test_a_round_that_was_scored_before_a_phone_joined_is_not_kept_for_that(serve):
    def inviting(phone, task):
        if task["name"] == "train" and task["round"] == 2:
            newcomer = ScriptedPhone(phone.link, *holdings.holding(DIGITS, [2, 3, 4]))
            newcomer.join()
            threading.Thread(target=newcomer.take_part, daemon=True).start()
        honest(phone, task)

    options = {"keep": "best", "algorithm": "fedavgm", "local_epochs": 5, "max_int8_drop": 1}
    result = serve(inviting, **TRAINING, **options)
    history = RunFolder(result.folder).history()
    assert [each["clients"] for each in history] == [1, 1, 2, 2]
    scores = [each["validation_balanced_accuracy"] for each in history]
    assert scores[0] > max(scores[1:])  # The newcomer is already scored after round 2.
    assert scores[result.kept_round - 1] == max(scores[1:])


def test_rounds_close_at_the_goal_under_a_robust_mean(serve):
    result = serve(*[honest] * 4, **TRAINING, goal=3, aggregator="median", max_int8_drop=1)
    assert [each["clients"] for each in RunFolder(result.folder).history()] == [3] * 4

"""One phone, however large or dishonest, has a bounded say in what is pooled."""

import contextlib

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from benchmarks.phones.scripted import Refused
from lct_tf.backends.phones import bounds
from lct_tf.evaluation import confidence
from lct_tf.evaluation.odds import count_odds
from lct_tf.export.ranges import Extremes, widest
from lct_tf.federated import validation
from lct_tf.runs.folder import RunFolder
from lct_tf.stages import solve_head
from lct_tf.training import solved_head
from tests.phones import holdings, test_backend
from tests.phones.test_backend import DIGITS, TRAINING, honest

serve = test_backend.serve


def predictions(seed, images=40, classes=2, margin=2.0):
    random = np.random.RandomState(seed)
    labels = random.randint(classes, size=images)
    return margin * np.eye(classes)[labels] + random.normal(0, 1.4, (images, classes)), labels


def answer_of(logits, labels):
    """Makes an answer to the task `confidence` with SciPy."""
    true = np.eye(classes := logits.shape[1])[labels]
    each = -log_softmax(confidence.SCALES[:, None, None] * logits, axis=2)
    losses = [(each * target).sum((1, 2)) for target in (true, (1 - true) / (classes - 1))]
    return {"losses": np.array(losses, np.float32), "odds": count_odds(logits, labels)}


def temperature(answers):
    total = {name: sum(each[name] for each in answers.values()) for name in ("losses", "odds")}
    return 1 / confidence.best_scale(total["losses"], total["odds"][0].sum())


def test_copies_on_one_phone_and_false_losses_on_another_decide_nothing(serve, monkeypatch, caplog):
    usual = [holdings.holding(DIGITS, classes) for classes in ([0, 1], [2, 3], [3, 4], [1, 2])]
    copies = np.concatenate([DIGITS[0][:2], DIGITS[1][:2]]).repeat(500, axis=0)
    held = iter([*usual, (copies, [1000, 1000, 0, 0, 0])])
    monkeypatch.setattr(holdings, "holding", lambda *_: next(held))
    weights, counts, solve = [], [], solved_head.solve_head
    monkeypatch.setattr(
        solve_head.solved_head, "solve_head", lambda s, w: counts.append(s["counts"]) or solve(s, w)
    )
    monkeypatch.setattr(
        "lct_tf.aggregators.mean.Mean.encode",
        lambda _, update, weight: (
            weights.append(weight) or {path: each * weight for path, each in update.items()},
            weight,
        ),
    )

    def lying(phone, task):
        vector, scales = phone.perform(task), confidence.SCALES
        if task["name"] == "confidence":
            from_losses = task["sends"][task["sends"].index("losses") :]
            start = len(vector) - len(phone.perform(task | {"sends": from_losses}))
            vector[start : start + 2 * len(scales)] = np.tile(1e6 * abs(scales - 30), 2)
        with contextlib.suppress(Refused):
            phone.answer(task, vector)

    options = TRAINING | {"rounds": 2, "solve_head": True, "local_epochs": 1, "max_int8_drop": 1}
    result = serve(honest, honest, honest, lying, honest, **options)

    scores = RunFolder(result.folder).scores()
    *others, large = (row["examples"] for row in scores["by_client"])
    assert large == 2 * sorted(others)[2] < 40
    assert scores["examples"] == sum(others) + large
    right = sum(row["examples"] * row["accuracy"] for row in scores["by_client"])
    assert scores["accuracy"] == pytest.approx(right / scores["examples"])
    assert weights[4] == pytest.approx(2 * sorted(weights[:4])[2], abs=1)
    assert counts[0].sum() == pytest.approx(sum(weights[:5]), abs=1)
    assert {each["client"] for each in scores["capped_clients"]} == {"Phone 5"}
    assert sum("Phone 5 has over twice the photographs" in line for line in caplog.messages) == 1
    assert "Phone 4 sent impossible losses." in caplog.messages
    assert result.rule["temperature"] > 0.1
    assert "The influence of Phone 5 is capped." in (result.folder / "report.html").read_text()


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
@pytest.mark.parametrize("classes", [2, 50])
def test_true_losses_are_taken_and_invented_ones_are_not(size, classes):
    logits, labels = predictions(0, classes=classes)
    true = answer_of(size * logits, labels)
    assert validation.count_fault(true, 40, 1, 40) is None
    dented = true["losses"] * (np.arange(len(confidence.SCALES)) != 1)
    for losses in -true["losses"], 1e3 * true["losses"], dented:
        assert validation.count_fault(true | {"losses": losses}, 40, 1, 40)


def test_a_histogram_cannot_hold_more_images_than_its_client():
    true = answer_of(*predictions(0)) | {"features_distances": np.array([40, 0])}
    assert validation.count_fault(true, 40, 1, 40) is None
    for false in (
        {"odds": np.full_like(true["odds"], 40)},
        {"features_distances": np.full(2, 40)},
        {"probability_gap": np.array(41.0)},
    ):
        assert validation.count_fault(true | false, 40, 1, 40) == "sent absurd counts"


def test_possible_losses_move_the_temperature_by_at_most_a_factor_of_two():
    honest = [predictions(seed) for seed in range(3)]
    logits, labels = map(np.concatenate, zip(*honest, strict=True))
    loss = lambda t: -log_softmax(logits / t, axis=1)[np.arange(120), labels].sum()  # noqa: E731
    expected = minimize_scalar(loss, bounds=(0.1, 10), method="bounded").x
    answers = {n: answer_of(*each) for n, each in enumerate(honest)}
    assert not list(validation.limit_losses(answers))
    answers[3] = answer_of(*predictions(3, images=10, margin=-1000))
    assert temperature(answers) > 100
    assert list(validation.limit_losses(answers)) == [3]
    assert expected < temperature(answers) < 2.2 * expected

    # These losses are never wrong, and fall for as long as the temperature does.
    labels = np.arange(240) % 2
    answers[3] = answer_of(0.6 * np.eye(2)[labels], labels)
    assert temperature(answers) < expected / 2.2
    assert list(validation.limit_losses(answers)) == [3]
    assert expected / 2.2 < temperature(answers) < expected


def test_one_image_sets_neither_the_threshold_nor_the_limit_for_unfamiliar_ones():
    def usual(seed):
        distances = np.zeros(len(confidence.DISTANCES), int)
        distances[np.searchsorted(confidence.DISTANCES, 1 + seed / 2)] = 40
        return answer_of(*predictions(seed)) | {"features_distances": distances}

    answers = {n: usual(n) for n in range(3)}
    rule = {"rule/scale": 1, "rule/gaussians/features": 0}
    assert not list(bounds.limit_tails(answers, rule))
    answers[0]["features_distances"][-1] += 1
    answers[0]["odds"][1, 1, 0] += 1
    assert list(bounds.limit_tails(answers, rule)) == [0, 0]
    assert confidence.DISTANCES[np.flatnonzero(answers[0]["features_distances"])[-1]] <= 6
    assert confidence.shift_for(sum(a["odds"][1, 1] for a in answers.values()), 1, 0.99)[1] < 6


def test_one_phone_cannot_stretch_the_int8_ranges():
    def report(low, high, change):
        ranges = {0: np.array([low, high], float), 1: np.array([0.0, 1])}
        return Extremes(ranges, ranges, {0: np.array(change), 1: np.array(1.0)}, 5).to_arrays()

    answers = {0: report(-1, 2, 1.0), 1: report(0, 1, 2.0), 2: report(-2, 4, 9.0)}
    assert not list(bounds.limit_ranges(answers))
    answers[2] = report(-90, 90, 1e9)
    assert set(bounds.limit_ranges(answers)) == {2}
    found = widest([Extremes.from_arrays(each) for each in answers.values()])
    assert (found[0].tolist(), found[1].tolist(), answers[2]["changes/0"]) == ([-6, 6], [0, 1], 60)


def test_feature_sums_must_be_possible_and_are_held_near_the_others():
    def sums(features):
        found = solved_head.feature_sums(features, np.arange(len(features)) % 2, 3)
        return {"counts": found.pop("counts")} | {f"message/{n}": a for n, a in found.items()}

    features = np.random.RandomState(0).uniform(size=(3, 20, 30))
    answers = {n: sums(each) for n, each in enumerate(features)}
    assert all(map(validation.are_sums, [*answers.values(), sums(np.ones((2000, 30)))]))
    assert not list(bounds.limit_features(answers))
    assert not validation.are_sums(answers[0] | {"message/by_class": np.full((3, 30), 20)})
    answers[2] = sums(9 * features[0])
    assert list(bounds.limit_features(answers)) == [2]
    assert validation.are_sums(answers[2])
    assert (answers[2]["message/by_class"] <= 2 * answers[0]["message/by_class"]).all()


def test_one_phone_cannot_make_a_run_look_diverged():
    answers = {n: {"metrics/loss": 9.0 * n, "metrics/examples": 10} for n in range(3)}
    assert not list(bounds.limit_training_loss(answers, 2))
    answers[0]["metrics/loss"] = 1e9
    assert list(bounds.limit_training_loss(answers, 2)) == [0]
    assert answers[0]["metrics/loss"] == pytest.approx(54)


@pytest.mark.parametrize(
    ("sizes", "cap"), [([40, 50, 2000], 100), ([3, 100, 100], 200), ([40, 2000], 80), ([1, 9], 10)]
)
def test_the_cap_follows_the_median_phone(sizes, cap):
    assert bounds.cap_of(sizes) == cap

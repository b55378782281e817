"""Scores, intervals and curves from counts, against scikit-learn and SciPy on the predictions."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import calibration, metrics

from lct_tf import trees
from lct_tf.evaluation import reliability
from lct_tf.evaluation.assessment import Predictions, Scorer, Subset

SCORER = Scorer(["normal", "ill"], np.array([1, 2]), None)


def predictions(seed=0, patients=400, each=1, noise=1.0):
    """A patient's images share a class, and most of their error."""
    random = np.random.RandomState(seed)
    owners = np.repeat(np.arange(patients), random.randint(1, 2 * each, patients))
    labels = (random.rand(patients) < 0.65).astype(int)[owners]
    odds = 2 * labels - 0.8 + 1.2 * random.randn(patients)[owners]
    odds += 0.4 * np.random.RandomState(int(10 * noise)).randn(len(owners)) * noise
    return Predictions(np.stack([0 * odds, odds], 1), (odds > 0).astype(int), labels, owners)


def by_sklearn(found):
    true, said = found.labels, found.chosen
    return {
        "accuracy": metrics.accuracy_score(true, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, said),
        "sensitivity": metrics.recall_score(true, said),
        "specificity": metrics.recall_score(true, said, pos_label=0),
        "ppv": metrics.precision_score(true, said),
        "npv": metrics.precision_score(true, said, pos_label=0),
        "auc": metrics.roc_auc_score(true, found.logits[:, 1]),
    }


def bootstrapped(statistic, patients):
    rows = [np.flatnonzero(patients == each) for each in np.unique(patients)]
    return stats.bootstrap(
        [np.arange(len(rows))],
        lambda drawn: statistic(np.concatenate([rows[n] for n in drawn])),
        n_resamples=300,
        vectorized=False,
        method="percentile",
        random_state=np.random.RandomState(0),
    )


def test_without_patients_a_share_has_wilsons_interval():
    found = predictions()
    scores = SCORER.of_predictions(found, {}, {})
    assert {name: scores[name] for name in by_sklearn(found)} == pytest.approx(by_sklearn(found))
    hits, true, said = found.chosen == found.labels, found.labels == 1, found.chosen == 1
    shares = {"sensitivity": true, "specificity": ~true, "ppv": said, "npv": ~said}
    for name, among in (shares | {"accuracy": true | ~true}).items():
        expected = stats.binomtest(hits[among].sum(), among.sum()).proportion_ci(method="wilson")
        assert scores["intervals"][name] == pytest.approx(list(expected)), name
    assert scores["patients"] is None


def test_with_patients_the_intervals_are_those_of_drawing_patients():
    found = predictions(each=4)
    ours, names = SCORER.of_predictions(found, {}, {}), by_sklearn(found)
    theirs = bootstrapped(lambda rows: list(by_sklearn(found.part(rows)).values()), found.patients)
    bounds = np.array([ours["intervals"][name] for name in names])
    np.testing.assert_allclose(bounds.T, theirs.confidence_interval, atol=0.015)
    np.testing.assert_allclose(np.diff(bounds)[:, 0] / 3.92, theirs.standard_error, rtol=0.12)
    naive = SCORER.scores(Subset(found.counts()))["intervals"]
    assert all(np.diff(ours["intervals"][name]) > 1.4 * np.diff(naive[name]) for name in names)
    assert ours["patients"] == 400


@pytest.mark.parametrize("is_perfect", [False, True])
def test_copies_of_a_patients_image_do_not_narrow_an_interval(is_perfect):
    once = predictions(patients=30)
    once = once._replace(chosen=once.labels) if is_perfect else once
    ours, theirs = (
        SCORER.of_predictions(each, {}, {})["intervals"]
        for each in (once.part(np.arange(30).repeat(5)), once)
    )
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()))


def test_the_sums_of_sites_give_what_the_pooled_predictions_give():
    found = predictions(each=3)
    sites = [found.part(found.patients % 3 == n) for n in range(3)]
    total = trees.total(site.counts() for site in sites)
    ours = SCORER.scores(Subset(total, sum(site.excess(total, 1) for site in sites)))
    theirs = SCORER.of_predictions(found, {}, {})
    assert ours["auc"] == pytest.approx(by_sklearn(found)["auc"], abs=1e-4)
    for name, bounds in theirs["intervals"].items():
        assert ours["intervals"][name] == pytest.approx(bounds, abs=1e-4)


def test_a_paired_difference_is_that_of_drawing_patients():
    first, second = predictions(each=3), predictions(each=3, noise=3)

    def gaps(rows):
        return np.subtract(
            *(list(by_sklearn(each.part(rows)).values()) for each in (first, second))
        )

    ours, theirs = SCORER.difference(first, second), bootstrapped(gaps, first.patients)
    np.testing.assert_allclose([each["difference"] for each in ours.values()], gaps(slice(None)))
    widths = [np.diff(each["interval"])[0] / 3.92 for each in ours.values()]
    np.testing.assert_allclose(widths, theirs.standard_error, rtol=0.15)
    assert SCORER.difference(first, first)["accuracy"]["interval"][1] > 0


def test_the_curves_points_lie_on_scikit_learns():
    found = predictions()
    curves = SCORER.of_predictions(found, {}, {})["curves"]
    odds = found.logits[:, 1]
    false, true, _ = metrics.roc_curve(found.labels, odds, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(found.labels, odds)
    for ours, theirs in (
        ((curves["false_positive_rate"], curves["recall"]), (false, true)),
        ((curves["recall"], curves["precision"]), (recall, precision)),
    ):
        gaps = np.abs(np.transpose(ours)[:, None] - np.transpose(theirs)).max(axis=2)
        assert gaps.min(axis=1).max() < 1e-5
    assert len(curves["recall"]) > 100
    assert curves["recall"][-1] == curves["false_positive_rate"][-1] == 1


def test_the_reliability_bins_are_scikit_learns():
    found = predictions()
    probabilities, hits = special.softmax(3 * found.logits, axis=1), found.chosen == found.labels
    unsure = np.stack([probabilities.max(axis=1) < 0.7, found.patients < 8], axis=1)
    counts = reliability.count_answers(probabilities, found.chosen, unsure, found.labels)
    ours = reliability.scores(counts, True)
    accuracy, confidence = calibration.calibration_curve(hits, probabilities.max(1), n_bins=15)
    bins = np.array([list(each.values()) for each in ours["reliability"]])
    np.testing.assert_allclose(bins[:, 1:].T, [confidence, accuracy])
    assert ours["calibration_error"] == pytest.approx(bins[:, 0] @ abs(accuracy - confidence) / 400)
    assert ours["accuracy_when_sure"] == pytest.approx(hits[~unsure.any(axis=1)].mean())
    assert ours["unfamiliar_share"] == 8 / 400


def test_a_subset_of_one_class_has_only_the_scores_that_are_defined():
    found = predictions()
    groups = {"ill": found.labels == 1, "nobody": found.labels == 2}
    [row] = SCORER.of_predictions(found, {}, groups)["by_group"]
    assert row["specificity"] is row["auc"] is row["intervals"]["auc"] is None
    assert row["sensitivity"] == pytest.approx(by_sklearn(found)["sensitivity"])

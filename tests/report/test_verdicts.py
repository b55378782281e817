import numpy as np
import pytest
from lct_experiments.evaluate import describe
from scipy.stats import binomtest

from lct_tf.report.page import write_evaluation
from lct_tf.report.verdicts import verdicts
from lct_tf.report.wording import threshold
from lct_tf.runs.folder import RunFolder
from tests.report.made_up import rule_with, scores_of


def headings(confusion, **rule):
    scores = scores_of(confusion, rule_with(**rule))
    return [each.heading for each in verdicts(scores, scores["rule"])]


@pytest.mark.parametrize("right", [59, 90, 91, 94, 95, 100])
def test_a_target_is_judged_by_the_score_and_its_interval(right):
    highest = binomtest(right, 100).proportion_ci(method="wilson").high
    expected = "Target not met, though within the interval."
    expected = "Target met." if right >= 95 else "Target not met." if highest < 0.95 else expected

    assert headings([[right, 100 - right], [5, 95]], specificity=0.95) == [expected]
    assert headings([[95, 5], [100 - right, right]], sensitivity=0.95) == [expected]


def test_a_target_stays_with_its_class_when_the_other_is_called_positive():
    scores = scores_of([[59, 41], [1, 99]], rule_with(specificity=0.95), positive="normal")
    assert verdicts(scores, scores["rule"])[0].heading == "Target not met."


@pytest.mark.parametrize(
    ("confusion", "rule", "expected"),
    [
        ([[90, 10], [10, 90]], {}, []),
        ([[55, 45], [45, 55]], {}, ["No better than guessing."]),
        ([[950, 0], [50, 0]], {}, ["No better than guessing."]),
        ([[45, 25, 30], [30, 45, 25], [25, 30, 45]], {}, []),
        ([[850, 100], [5, 45]], {}, ["In accuracy, no better than guessing the commonest class."]),
        ([[850, 100], [5, 45]], {"sensitivity": 0.9}, ["Target met."]),
        (
            [[2, 98], [1, 99]],
            {"sensitivity": 0.99},
            ["Target met.", "No better than guessing at its threshold."],
        ),
        ([[100, 0], [0, 0]], {"sensitivity": 0.9}, ["Target not checked."]),
        ([[90, 10], [10, 90]], {"untrained": ["rare"]}, ["No training image of rare."]),
    ],
)
def test_guessing_is_told_from_skill(confusion, rule, expected):
    assert headings(confusion, **rule) == expected


def test_an_evaluation_opens_with_the_verdict_on_the_page_and_the_screen(tmp_path):
    scores = scores_of([[59, 41], [1, 99]], rule_with(specificity=0.95))
    write_evaluation(folder := RunFolder(tmp_path), "Scans", scores)
    page, screen = folder.report_file.read_text(), describe(scores)

    reason = "Specificity is 59.00% [49.2 to 68.1] on the test images, for an asked 95%."
    assert screen.startswith(f"Target not met. {reason}\n")
    assert f"<b>Target not met.</b> {reason}" in page.partition("<dl>")[0]
    assert "<h2>Threshold: 12.3%</h2>" in page
    for text in page, screen:
        assert "the int8 file at its threshold" in text
        assert text.count(f"{scores['float_accuracy']:.2%}") == 1


def test_an_extreme_threshold_is_not_rounded_to_certainty():
    shown = [threshold({"threshold": each}) for each in np.array([0.0000123, 0.5, 0.9999877])]
    assert shown == ["0.00123%", "50.0%", "99.99877%"]

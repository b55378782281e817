import numpy as np
import pytest
from sklearn import metrics

from lct_tf.data.partitions import partition_dataset
from lct_tf.data.splits import Splits
from lct_tf.evaluation.client_scores import score_clients
from lct_tf.evaluation.metrics import score
from lct_tf.evaluation.odds import areas_of, count_odds
from lct_tf.evaluation.positive_class import positive_position
from lct_tf.settings import PartitionSettings
from tests.data.samples import table_of


def test_two_classes_by_hand():
    sick = np.array([0.1, 0.2, 0.6, 0.4, 0.9])
    scores = score(
        np.log(np.c_[1 - sick, sick]), np.array([0, 0, 0, 1, 1]), ["well", "sick"], np.array([1, 9])
    )
    expected = {
        "accuracy": 3 / 5,
        "sensitivity": 1 / 2,
        "specificity": 2 / 3,
        "balanced_accuracy": 7 / 12,
        "auc": 5 / 6,  # Of six pairs of a sick and a well image, five are in order.
        "baseline_accuracy": 2 / 5,  # The commonest class in training, not in the test.
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["confusion"] == [[2, 1], [1, 1]]


def test_auc_tells_apart_answers_whose_probabilities_all_round_to_1():
    logits = np.float32([[0, 100], [0, 200], [0, 300]])
    assert score(logits, np.array([0, 1, 1]), ["a", "b"], np.ones(2))["auc"] == 1


def test_many_classes_with_one_absent_from_the_test():
    random = np.random.RandomState(0)
    probabilities, labels = random.dirichlet(np.ones(8), 200), random.randint(7, size=200)
    scores = score(np.log(probabilities), labels, list("abcdefgh"), np.ones(8))
    recalls = metrics.recall_score(labels, probabilities.argmax(1), labels=range(7), average=None)
    assert [each["recall"] for each in scores["by_class"]] == [*recalls, None]
    assert scores["balanced_accuracy"] == pytest.approx(recalls.mean())
    assert scores["top5_accuracy"] == metrics.top_k_accuracy_score(
        labels, probabilities, k=5, labels=range(8)
    )
    pairs = [
        probabilities[labels == n, n][:, None] > probabilities[labels != n, n] for n in range(7)
    ]
    assert scores["auc"] == pytest.approx(np.mean([in_order.mean() for in_order in pairs]))
    assert scores["sensitivity"] is None


@pytest.mark.parametrize(
    ("names", "chosen", "position"),
    [
        (["0", "1"], None, 1),
        (["normal", "pneumonia"], None, 1),
        (["malignant", "normal or benign"], None, 0),
        (["Parasitized", "Uninfected"], None, 0),
        (["DR", "NoDR"], None, 0),
        (["glioma", "notumor"], None, 0),
        (["healthy", "not healthy"], None, 1),
        (["cat", "dog"], "Cat", 0),
    ],
)
def test_the_positive_class(names, chosen, position):
    assert positive_position(names, chosen) == position


@pytest.mark.parametrize(("is_natural", "accuracies"), [(True, [1, 1 / 3]), (False, [1, 1 / 2])])
def test_clients_are_scored_on_their_own_images_or_on_their_mix(is_natural, accuracies):
    dataset = table_of([0, 0, 0, 1, 0, 0, 1, 1], clients=np.array([0, 0, 1, 1, 0, 1, 1, 1]))
    splits = Splits(np.arange(4), np.arange(0), np.arange(4, 8))
    partition = partition_dataset(dataset, splits, PartitionSettings(), 0)
    scores = score_clients(np.zeros(4, int), splits.test, dataset, partition, is_natural)
    assert [each["accuracy"] for each in scores["by_client"]] == pytest.approx(accuracies)
    assert scores["worst_client"]["client"] == "site 1"


def test_auc_from_histograms_that_holders_add_up_is_near_the_exact_one():
    random = np.random.RandomState(0)
    labels = random.randint(3, size=600)
    logits = 3 * random.randn(600, 4) + 3 * np.eye(4)[labels]
    summed = count_odds(logits[:100], labels[:100]) + count_odds(logits[100:], labels[100:])
    exact = [each["auc"] for each in score(logits, labels, "abcd", np.ones(4))["by_class"]]
    assert areas_of(summed) == pytest.approx(exact, abs=0.001)

"""Makes the scores of an evaluation from a confusion matrix, without a model."""

import numpy as np
from scipy.special import softmax

from lct_tf.evaluation import reliability
from lct_tf.evaluation.assessment import Predictions, Scorer


def rule_with(untrained=(), **target):
    point = {"positive_class": "ill", "threshold": 0.123}
    points = [point | {"target": kind, "at_least": each} for kind, each in target.items()]
    return {
        **{"validation_images": 100, "temperature": 1.0, "untrained_classes": list(untrained)},
        **{"min_confidence": 0.7, "unfamiliar_share": 0.02, "unfamiliar_by": []},
        "operating_point": points[0] if points else None,
    }


def scores_of(confusion, rule, positive=None, names=None):
    confusion = np.array(confusion)
    classes = len(confusion)
    names = names or (["normal", "ill"] if classes == 2 else list(map(str, range(classes))))
    labels, chosen = np.divmod(np.repeat(np.arange(classes**2), confusion.ravel()), classes)
    logits = 4 * np.eye(classes)[chosen] + np.random.RandomState(0).rand(len(labels), classes)
    predictions = Predictions(logits, chosen, labels, np.arange(len(labels)))
    scores = Scorer(names, confusion.sum(axis=1), positive).of_predictions(predictions, {}, {})
    unsure = np.zeros((len(labels), 2), bool)
    counts = reliability.count_answers(softmax(logits, axis=1), chosen, unsure, labels)
    return {
        **dict.fromkeys(("simulated", "difference", "report", "by_client", "validation")),
        **scores | reliability.scores(counts, True),
        **{"float_accuracy": 0.4321, "int8_accuracy": scores["accuracy"], "rule": rule},
        **{"split": "test", "class_names": names, "warnings": []},
    }

"""Puts scores and a model's rule into words, for the terminal, pages, cards and metadata."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

SCORE_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
}
SUBSET_SCORES = "accuracy", "sensitivity", "specificity", "auc"
_UNFAMILIAR = {
    "features": "what the model sees in it is far from the training images'",
    "flat": "it is blank or mere noise",
    "page": "it is nearly all white, as a page is",
    "thumbnail": "its coarse pattern of brightness is far from the training images'",
}


def score(value: float | None, name: str) -> str:
    return "-" if value is None else format(value, ".3f" if name == "auc" else ".2%")


def interval(bounds: Sequence[float] | None, name: str) -> str:
    return " to ".join(
        f"{each:.3f}" if name == "auc" else f"{100 * each:.1f}" for each in bounds or ()
    )


def with_interval(scores: Mapping[str, Any], name: str) -> str:
    bounds = interval(scores.get("intervals", {}).get(name), name)
    return score(scores[name], name) + f" [{bounds}]" * bool(bounds)


def basis(scores: Mapping[str, Any]) -> str:
    """Names the model that the scores are of."""
    if scores.get("simulated"):
        model = f"the float model in simulated {scores['simulated']}"
    elif "float_accuracy" not in scores or scores.get("int8_accuracy", 0) is None:
        model = "the float model"
    else:
        model = "the exported file" if scores["float_accuracy"] is None else "the int8 file"
    return model + " at its threshold" * bool((scores.get("rule") or {}).get("operating_point"))


def export_check(scores: Mapping[str, Any], int8: Mapping[str, Any]) -> str:
    """Compares the float model with the file. `int8` is its entry in exports.json, if any."""
    if basis(scores).startswith("the float"):
        accuracy = scores.get("int8_accuracy") or int8.get("accuracy")
        return f"The int8 file has an accuracy of {accuracy:.2%}." if accuracy else ""
    if scores["float_accuracy"] is None:
        return ""
    sentence = f"The float model has an accuracy of {scores['float_accuracy']:.2%}."
    if int8.get("fallback"):
        layers = "the first layers" if int8["int8_layers"] else "every layer"
        sentence += f" To stay close to it, the int8 file computes {layers} in float."
    return sentence


def gap(paired: Mapping[str, Any], name: str) -> str:
    values = paired["difference"], *paired["interval"]
    texts = [f"{each:+.3f}" if name == "auc" else f"{100 * each:+.1f}" for each in values]
    return "{} [{} to {}]".format(*texts)


def rule_sentences(
    rule: Mapping[str, Any] | None, outputs: Collection[str] = ("unsure",)
) -> list[str]:
    if not rule:
        return ["Its probabilities are not calibrated, and it never says that it is unsure."]
    sentences = [
        f"Its probabilities are calibrated on {rule['validation_images']:,} validation images, "
        f"with a temperature of {rule['temperature']:.3g}."
        if rule["validation_images"]
        else "Its probabilities are not calibrated."
    ]
    if point := rule["operating_point"]:
        sentences.append(f"It answers {threshold_phrase(point)}.")
    if "unsure" in outputs and (rule["min_confidence"] or rule["unfamiliar_share"]):
        sentences.append(
            f"It is unsure if its answer has a probability below {100 * rule['min_confidence']:g}%."
        )
        views = ", or if ".join(_UNFAMILIAR[view] for view in rule["unfamiliar_by"])
        sentences.append(
            f"A picture is unfamiliar, which also makes it unsure, if {views}."
            if views
            else "It cannot tell an unfamiliar picture."
        )
    return sentences


def threshold(point: Mapping[str, Any]) -> str:
    """Gives enough digits to tell a threshold from 0 and from 100%."""
    percent = 100 * point["threshold"]
    decimals = 2 - math.floor(math.log10(max(min(percent, 100 - percent), 1e-9)))
    return f"{percent:.{decimals}f}%"


def threshold_phrase(point: Mapping[str, Any]) -> str:
    return (
        f"{point['positive_class']} from a probability of {threshold(point)}, which "
        f"was chosen for a {point['target']} of {100 * point['at_least']:g}%"
    )

"""Judges a model's scores, for the top of every page, card and screen."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lct_tf.report.wording import score, with_interval

_MOST_NAMES, _MOST_UNFAMILIAR = 10, 0.5
_ROUNDING = 1e-6  # A target may have been stored as float32.

Scores = Mapping[str, Any]


class Verdict(NamedTuple):
    heading: str
    reason: str
    is_good: bool = False


def verdicts(scores: Scores | None, rule: Mapping[str, Any] | None) -> list[Verdict]:
    """Says whether the target was met, whether the model beats guessing, and what it lacks."""
    found, point = [], (rule or {}).get("operating_point")
    if scores:
        found += [_target(scores, point)] if point else []
        found += _against_guessing(scores, has_threshold=bool(point))
        if (unfamiliar := scores.get("unfamiliar_share") or 0) > _MOST_UNFAMILIAR:
            reason = "If they are what it is for, export it with --unfamiliar_share=0."
            found.append(Verdict(f"It finds {unfamiliar:.0%} of these images unfamiliar.", reason))
        if capped := list(dict.fromkeys(n["client"] for n in scores.get("capped_clients", ()))):
            heading = f"The influence of {_listed(capped)} is capped."
            found.append(Verdict(heading, "Sizes or numbers far beyond the others' count less."))
    if untrained := (rule or {}).get("untrained_classes"):
        heading = f"No training image of {_listed(untrained)}."
        found.append(Verdict(heading, "The model never answers that."))
    return found


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
    return ", ".join(names[:_MOST_NAMES]) + more


def _target(scores: Scores, point: Mapping[str, Any]) -> Verdict:
    name, asked = point["target"], point["at_least"]
    if scores["positive_class"] != point["positive_class"]:  # Scored with another --positive_class.
        name = "specificity" if name == "sensitivity" else "sensitivity"
    if scores[name] is None:
        return Verdict("Target not checked.", f"These images lack the class that {name} is of.")
    reason = (
        f"{name.capitalize()} is {with_interval(scores, name)} on the "
        f"{scores.get('split', 'test')} images, for an asked {100 * asked:g}%."
    )
    if scores[name] >= asked - _ROUNDING:
        return Verdict("Target met.", reason, is_good=True)
    if _bounds(scores, name)[1] >= asked:
        return Verdict("Target not met, though within the interval.", reason)
    return Verdict("Target not met.", reason)


def _against_guessing(scores: Scores, has_threshold: bool) -> Iterator[Verdict]:
    """Warns if a model is at chance. With a threshold, only balanced accuracy is judged."""
    confusion = scores["confusion"]
    classes, answered = sum(map(any, confusion)), sum(map(any, zip(*confusion, strict=True)))
    if classes < 2:
        return
    heading = f"No better than guessing{' at its threshold' * has_threshold}."
    balanced = (
        f"Balanced accuracy is {with_interval(scores, 'balanced_accuracy')}, "
        f"where chance is {score(1 / classes, 'accuracy')}."
    )
    if answered == 1:
        yield Verdict(heading, "It gives one class for every image. Do not ship it.")
    elif _bounds(scores, "balanced_accuracy")[0] <= 1 / classes:
        yield Verdict(heading, f"{balanced} These {scores['examples']:,} images show no skill.")
    elif not has_threshold and _bounds(scores, "accuracy")[0] <= scores["baseline_accuracy"]:
        yield Verdict(
            "In accuracy, no better than guessing the commonest class.",
            f"It has {with_interval(scores, 'accuracy')}, and always answering "
            f"{scores['baseline_class']} has {scores['baseline_accuracy']:.2%}. {balanced}",
        )


def _bounds(scores: Scores, name: str) -> list[float]:
    return scores.get("intervals", {}).get(name) or [scores[name]] * 2

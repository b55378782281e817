"""Formats results as text for a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lct_tf.data.names import printable
from lct_tf.report.ranking import mean_scores, omissions
from lct_tf.report.verdicts import verdicts
from lct_tf.report.wording import (
    SCORE_TITLES,
    SUBSET_SCORES,
    basis,
    export_check,
    score,
    threshold_phrase,
    with_interval,
)

if TYPE_CHECKING:
    from lct_tf import Result
    from lct_tf.runs.folder import RunFolder


def table(rows: Sequence[Sequence[object]]) -> str:
    """Formats a table, with the first column aligned left and the others right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in cells
    )


def describe_result(result: "Result") -> str:
    folder = run_folder(result.folder)
    scores = folder.scores() or {}
    rows = score_rows(scores, "Test accuracy") if scores else []
    if result.divergence:
        rows.append(("Warning", result.divergence))
    if left_out := omissions(result.sites):
        rows.append(("Left out", left_out))
    if result.worst_client:
        rows.append(("Worst client", f"{result.worst_client_accuracy:.2%} ({result.worst_client})"))
    if validation := scores.get("validation"):
        rows.append(("On validation", with_interval(validation, "accuracy")))
    if check := export_check(scores, result.exports["int8"]):
        rows.append(("Export check", check))
    rows += privacy_rows(folder.privacy())
    if means := mean_scores(result.personal):
        rows.append(("Mean at a client", _in_float(means)))
    if own := result.personal_scores:
        for title, ending in ("Mean at a client", ""), ("Worst tenth", "_worst_tenth"):
            rows.append((title, _in_float({n: own[n + ending] for n in ("global", "personal")})))
    if own := result.personal_model:
        accuracy = f"{number(own['int8_accuracy'])}, without a threshold"
        rows.append(("Personal model", f"{own['model_file']} ({accuracy})"))
    if result.kept_round != result.rounds:
        rows.append(("Kept round", f"{result.kept_round} of {result.rounds}"))
    for form, each in result.exports.items():
        figures = f"{each['bytes'] / 1000:.0f} kB, {1000 * each['latency_seconds']:.2f} ms"
        file = f"{result.folder / each['file']} ({figures}, {each['accuracy']:.2%})"
        rows.append(("Model" if form == "int8" else "", file))
    rows += [*_faster_form(result.exports), ("Report", str(result.report_file))]
    if (gallery := result.folder / "local" / "mistakes.html").exists():
        rows.append(("Mistakes", str(gallery)))
    held_out = result.held_out_sites
    others = held_out and subset_table(held_out, "site", "Trained without (in float)")
    return paragraphs(judged(scores), others, listing(rows))


def run_folder(path: str | Path) -> "RunFolder":
    from lct_tf.runs.folder import RunFolder  # It imports NumPy, for which --help should not wait.

    return RunFolder(path)


def _in_float(accuracies: Mapping[str, float]) -> str:
    figures = ", ".join(f"{each:.2%} {name}" for name, each in accuracies.items())
    return f"{figures} (in float, without a threshold)"


def privacy_rows(privacy: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    text = "{epsilon:.3g} for each {unit}, at delta {delta:g}"
    return [("Epsilon", text.format_map(privacy))] if privacy else []


def _faster_form(exports: Mapping[str, Any]) -> list[tuple[str, str]]:
    int8 = exports.get("int8", {})
    seconds = int8.get("float32_latency_seconds")
    if not seconds or (saved := 1 - seconds / int8["latency_seconds"]) < 0.03:  # Less may be noise.
        return []
    advice = "" if "float32" in exports else " --format=float32 writes it, to try on a phone."
    return [("Speed", f"On this processor, float32 takes {saved:.0%} less time than int8.{advice}")]


def judged(scores: Mapping[str, Any]) -> str:
    found = verdicts(scores, scores.get("rule"))
    return "\n".join(printable(f"{each.heading} {each.reason}") for each in found)


def score_rows(scores: Mapping[str, Any], title: str = "Accuracy") -> list[tuple[str, str]]:
    rows = [
        ("Scores of", basis(scores)),
        (title, with_interval(scores, "accuracy")),
        *[("Top-5 accuracy", f"{scores['top5_accuracy']:.2%}")] * (len(scores["by_class"]) > 5),
        ("Commonest class", f"{scores['baseline_accuracy']:.2%}"),
        ("Balanced accuracy", with_interval(scores, "balanced_accuracy")),
        ("AUC", with_interval(scores, "auc")),
    ]
    if (positive := scores["positive_class"]) is not None:
        rows.append(("Sensitivity", f"{with_interval(scores, 'sensitivity')} (to {positive})"))
        rows.append(("Specificity", with_interval(scores, "specificity")))
        ppv, npv = number(scores.get("ppv")), number(scores.get("npv"))
        rows.append(("Predictive values", f"{ppv} positive, {npv} negative"))
    rule = scores.get("rule") or {}
    if point := rule.get("operating_point"):
        rows.append(("Threshold", threshold_phrase(point)))
    if (error := scores.get("calibration_error")) is not None:
        remark = "" if rule.get("validation_images") else " (not calibrated)"
        rows.append(("Calibration error", f"{100 * error:.1f} points{remark}"))
    if scores.get("unsure_share") is not None:
        rows.append(("Unsure of", f"{scores['unsure_share']:.1%} of the images"))
    return rows


def subset_table(rows: Sequence[Mapping[str, Any]], key: str, heading: str) -> str:
    names = [n for n in SUBSET_SCORES if any(row[n] is not None for row in rows)]
    cells = [(row[key], row["examples"], *(with_interval(row, n) for n in names)) for row in rows]
    return table([(heading, "Images", *map(SCORE_TITLES.get, names)), *cells])


def listing(rows: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"{title:<19}{_cell(value)}" for title, value in rows)


def paragraphs(*texts: Any) -> str:
    return "\n\n".join(filter(None, texts))


def number(value: float | None) -> str:
    return score(value, "accuracy")


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(str(value))

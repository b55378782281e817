"""Makes a run's TFLite files, and has the clients check each against the float model."""

import logging
from typing import Any, NamedTuple

import numpy as np

from lct_tf import trees
from lct_tf.errors import RunError
from lct_tf.evaluation.intervals import SCORES
from lct_tf.export import checks
from lct_tf.export.interpreter import UNSURE, PhoneModel
from lct_tf.export.timing import running_costs
from lct_tf.federated.backend import all_scores
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks import score
from lct_tf.federated.worker import Worker
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ExportSettings
from lct_tf.settings.running import FORMATS
from lct_tf.stages.fit_rule import stricter_threshold
from lct_tf.stages.run import Run
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


class Checked(NamedTuple):
    contents: dict[str, bytes]  # By format, as are the figures.
    figures: dict[str, Any]
    scores: dict[str, Any]  # These and the answers are of the int8 file.
    answers: dict[int, Arrays]
    ranges: Arrays
    weights: Arrays  # With the rule that the files have.


class _ScoredFile(NamedTuple):
    """The request that had one file scored on the test images, and the clients' answers."""

    inputs: Inputs
    answers: dict[int, Arrays]

    def tally(self) -> Arrays:
        counts = trees.total({key: a[key] for key in checks.TALLY} for a in self.answers.values())
        if UNSURE in PhoneModel(self.inputs["file"]).output_names:
            counts["unfamiliar"] = np.sum([a["reasons"][1] for a in self.answers.values()])
        return counts


def calibration(folder: RunFolder, export: ExportSettings) -> str:
    last = folder.exports().get("int8", {}).get("calibration")
    return export.int8_calibration or last or "minmax"


def checked_files(run: Run, weights: Arrays, float_model: bytes, ranges: Arrays) -> Checked:
    """Makes and checks the requested formats, and any that the folder has, so none goes stale."""
    folder, backend = run.folder, run.backend
    forms = [f for f in FORMATS if f in run.export.formats or folder.exported_file(f).exists()]
    _log.info("Exporting as %s, and checking it in LiteRT on the test images.", ", ".join(forms))

    def convert(form: str) -> bytes:
        return run.call(Worker.export, form, weights, ranges, float_model)

    def trial(form: str) -> _ScoredFile:
        inputs = {"weights": weights, "ranges": ranges, "form": form, "file": convert(form)}
        inputs["split"] = "test"
        return _ScoredFile(inputs, dict(backend.gather(score.TASK, inputs)))

    def is_close(int8: _ScoredFile) -> bool:
        # A looser --max_int8_drop, given for the integer file, does not apply to the int8 one.
        most = ExportSettings.max_int8_drop if "integer" in forms else 1
        return checks.is_close(int8.tally(), min(run.export.max_int8_drop, most))

    # A private file must not depend on the test images, so it starts with every layer in float.
    first = checks.ALL_IN_FLOAT if run.config.settings.aggregation.privacy_flag else 0
    for fallback in range(first, len(checks.FALLBACKS)):
        ranges = ranges | {checks.FALLBACK: np.array(fallback)}
        int8 = trial("int8")
        if is_close(int8) and (threshold := stricter_threshold(run, int8.inputs)):
            float_model = run.call(Worker.float_model, weights := weights | threshold)
            int8 = trial("int8")
        if is_close(int8):
            break
    trials = {form: int8 if form == "int8" else trial(form) for form in forms}
    # All figures are of the same images: those of the clients that checked every file.
    for client in {n for each in trials.values() for n in each.answers}:
        if not all(client in each.answers for each in trials.values()):
            for each in trials.values():
                each.answers.pop(client, None)
    scores = all_scores(backend, int8.answers, int8.inputs)
    contents = {form: each.inputs["file"] for form, each in trials.items()}
    in_float32 = contents.get("float32") or convert("float32")
    figures = {form: _figures(run, each, in_float32) for form, each in trials.items()}
    scores["validation"] = _on_validation(run, int8.inputs)
    return Checked(contents, figures, scores, int8.answers, ranges, weights)


def _figures(run: Run, trial: _ScoredFile, in_float32: bytes) -> dict[str, Any]:
    """Describes a file for exports.json, or refuses it."""
    form, content, counts = trial.inputs["form"], trial.inputs["file"], trial.tally()
    if not (model := PhoneModel(content)).takes_plain_pixels:
        raise RunError(f"The {form} model does not take plain 0-255 pixels. It was not written.")
    checks.check_tally(form, counts, run.export.max_int8_drop)
    figures = {
        "file": run.folder.exported_file(form).name,
        "bytes": len(content),
        "accuracy": float(counts["hits"] / counts["answers"].sum()),
        "agreement": float(counts["agreements"] / counts["answers"].sum()),
        "calibration": calibration(run.folder, run.export) if form.startswith("int") else None,
    }
    if form != "int8":
        return figures | running_costs(content, b"")
    figures["fallback"] = int(trial.inputs["ranges"][checks.FALLBACK])
    figures["int8_layers"] = model.quantized_layers
    return figures | running_costs(content, in_float32)


def _on_validation(run: Run, inputs: Inputs) -> dict[str, Any] | None:
    backend, inputs = run.backend, {**inputs, "split": "validation"}
    answers = dict(backend.gather(score.TASK, inputs)) if len(backend.partition.validation) else {}
    if not any(each["answers"].any() for each in answers.values()):
        return None
    scores = backend.scores(answers, inputs)
    return {key: scores[key] for key in ("examples", *SCORES, "intervals")}

"""Defines the result of a finished run."""

import dataclasses
from pathlib import Path
from typing import Any

from lct_tf.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """Holds the contents of `result.json`, and the run's folder. Accuracies run from 0 to 1."""

    folder: Path
    engine: str
    rounds: int
    kept_round: int  # The round that was scored and exported.
    test_accuracy: float  # Like all scores here, this is the int8 file's, at any threshold.
    median_accuracy: float  # Over the last five rounds, as the paper scores a run.
    validation_accuracy: float | None
    balanced_accuracy: float
    top5_accuracy: float
    baseline_accuracy: float  # The accuracy of always giving the commonest training class.
    auc: float | None
    positive_class: str | None  # This and the next two are for two classes.
    sensitivity: float | None
    specificity: float | None
    worst_client: str | None
    worst_client_accuracy: float | None
    int8_accuracy: float
    int8_agreement: float  # The share of test images on which int8 and float give one class.
    int8_bytes: int
    collapsed: bool  # The model gives one class for every test image.
    examples_trained: int
    uplink_bytes: int
    train_seconds: float  # The rounds alone, without start-up, evaluation and export.
    epsilon: float | None  # What a private run has spent, at its --delta.
    divergence: str | None = None  # A warning, if the training loss ended far above its lowest.
    sites: list[dict[str, Any]] | None = None  # At real sites: the rounds and images that counted.
    intervals: dict[str, list[float] | None] | None = None  # The 95% interval of each score.
    ppv: float | None = None  # The positive and negative predictive values, of two classes.
    npv: float | None = None
    float_accuracy: float | None = None  # The accuracy of the model before it was converted.
    privacy: dict[str, Any] | None = None  # The guarantee's `epsilon`, `delta` and `unit`.
    calibration_error: float | None = None
    unsure_share: float | None = None
    rule: dict[str, Any] | None = None  # The temperature, operating point and limits of `unsure`.
    held_out_sites: list[dict[str, Any]] | None = None
    personal_scores: dict[str, Any] | None = None  # A personalized algorithm's mean accuracies.
    personal_model: dict[str, Any] | None = None  # What `export_run(client=...)` wrote.

    @property
    def model_file(self) -> Path:
        return RunFolder(self.folder).model_file

    @property
    def report_file(self) -> Path:
        return RunFolder(self.folder).report_file

    @property
    def exports(self) -> dict[str, Any]:
        """Returns the contents of `exports.json`: each exported format's figures."""
        return RunFolder(self.folder).exports()

    @property
    def personal(self) -> list[dict[str, Any]]:
        """Returns each client's accuracy alone, federated and fine-tuned, under `personalize`."""
        return RunFolder(self.folder).personal()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

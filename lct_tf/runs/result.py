"""What a finished run comes to."""

import dataclasses
from pathlib import Path
from typing import Any

from lct_tf.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """The contents of `result.json`, and where the run is. Accuracies run from 0 to 1."""

    folder: Path
    engine: str
    rounds: int
    kept_round: int  # The one that the scores and the exported model are of.
    test_accuracy: float  # Like all scores here, of the int8 file at any threshold.
    median_accuracy: float  # Over the last five rounds, as the paper scores a run.
    validation_accuracy: float | None
    balanced_accuracy: float
    top5_accuracy: float
    baseline_accuracy: float  # Of always giving the commonest training class.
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
    epsilon: float | None  # Of a private run, at its --delta.
    divergence: str | None = None  # A warning, if the training loss ended far above its lowest.
    sites: list[dict[str, Any]] | None = None  # At real sites: the rounds and images that counted.
    intervals: dict[str, list[float] | None] | None = None  # Of 95%, by the name of the score.
    ppv: float | None = None  # The positive and negative predictive values, of two classes.
    npv: float | None = None
    float_accuracy: float | None = None  # Of the model before it was converted.
    privacy: dict[str, Any] | None = None  # Its `epsilon`, `delta` and `unit`.
    calibration_error: float | None = None
    unsure_share: float | None = None
    rule: dict[str, Any] | None = None  # Its temperature, operating point, and when it is unsure.
    held_out_sites: list[dict[str, Any]] | None = None
    personal_scores: dict[str, Any] | None = None  # Of a personalized algorithm, over the clients.
    personal_model: dict[str, Any] | None = None  # The one that `export_run(client=...)` wrote.

    @property
    def model_file(self) -> Path:
        return RunFolder(self.folder).model_file

    @property
    def report_file(self) -> Path:
        return RunFolder(self.folder).report_file

    @property
    def exports(self) -> dict[str, Any]:
        """The contents of `exports.json`: each exported format's figures."""
        return RunFolder(self.folder).exports()

    @property
    def personal(self) -> list[dict[str, Any]]:
        """With `personalize`: each client's accuracy alone, federated and personalized."""
        return RunFolder(self.folder).personal()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

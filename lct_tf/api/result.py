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
    test_accuracy: float
    median_accuracy: float  # Over the last five rounds, as the paper scores a run.
    int8_accuracy: float
    int8_agreement: float  # The share of test images on which int8 and float give one class.
    int8_bytes: int
    collapsed: bool  # The model gives one class for every test image.
    examples_trained: int
    uplink_bytes: int
    train_seconds: float  # The rounds alone, without start-up, evaluation and export.

    @property
    def model_file(self) -> Path:
        return RunFolder(self.folder).model_file

    @property
    def report_file(self) -> Path:
        return RunFolder(self.folder).report_file

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

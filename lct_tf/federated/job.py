"""Defines a job, which clients are set up for: a run's own training, or one of its stages."""

import dataclasses

from lct_tf.models.pruning import encoder_widths
from lct_tf.models.registry import ModelSpec
from lct_tf.runs.config import RunConfig
from lct_tf.trees import Arrays


@dataclasses.dataclass(frozen=True)
class Job:
    config: RunConfig
    class_shares: list[float]  # Over all clients, as far as the server may know them.
    widths: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # After pruning.

    @property
    def model(self) -> ModelSpec:
        return self.config.model_spec.with_widths(self.widths)

    def fitted_to(self, weights: Arrays) -> "Job":
        return dataclasses.replace(self, widths=encoder_widths(weights))

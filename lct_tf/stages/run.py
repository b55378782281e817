"""Defines a run in progress, as its stages see it."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any, Literal

from lct_tf.federated.backend import Backend, class_totals
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan, global_weights
from lct_tf.federated.privacy import known_class_shares
from lct_tf.federated.runner import Value, call
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.metrics import Record
from lct_tf.settings import Execution, ExportSettings
from lct_tf.trees import Arrays

OnRound = Callable[[Record], object]


@dataclasses.dataclass
class Run:
    folder: RunFolder
    config: RunConfig
    backend: Backend
    engine: str = "direct"
    execution: Execution = dataclasses.field(default_factory=Execution)
    export: ExportSettings = dataclasses.field(default_factory=ExportSettings)
    checkpoint: Checkpoint | None = None  # The latest checkpoint.
    # The rounds whose model is scored on the test split. With "none", no split is scored.
    tested_rounds: Literal["regular", "kept", "none"] = "regular"
    decoder: Arrays = dataclasses.field(default_factory=dict)  # The VAE's decoder, under --top_up.
    untaught: Collection[int] = ()  # Clients that lack the teacher's answers, and so cannot train.
    listeners: list[OnRound] = dataclasses.field(default_factory=list)  # Called after each round.
    is_new: bool = False  # This command created its folder.

    @property
    def job(self) -> Job:
        shares = known_class_shares(class_totals(self.backend), self.config.settings)
        return Job(self.config, shares.tolist())

    @property
    def rounds_done(self) -> int:
        return self.checkpoint.round if self.checkpoint else 0

    @property
    def has_training_left(self) -> bool:
        method = self.config.settings.method
        return max(self.rounds_done, method.solve_first) < method.training_rounds

    @property
    def latest_weights(self) -> Arrays:
        """Returns the last round's or the warm start's weights, or nothing at a random start."""
        if self.checkpoint:
            return global_weights(self.checkpoint.state)
        return self.folder.start_weights() if self.config.starts_trained else {}

    @functools.cached_property
    def training(self) -> tuple[Job, RoundPlan]:
        """Returns the job and the compiled plan that training begins with."""
        job = self.job.fitted_to(self.latest_weights) if self.config.starts_trained else self.job
        return job, round_plan(self.engine, job)

    def call(self, method: Callable[..., Value], *arguments: Any) -> Value:
        """Calls a method of `Worker`, for the server's own work."""
        return call(self.backend.runner, method, *arguments)

    def helper(self, folder: RunFolder, config: RunConfig) -> "Run":
        """Makes a helper run on the same clients, such as one that trains a teacher or a VAE."""
        latest, quietly = folder.checkpoints.latest(), Execution(progress=False)
        helper = Run(folder, config, self.backend, self.engine, quietly, checkpoint=latest)
        helper.tested_rounds = "none"
        return helper

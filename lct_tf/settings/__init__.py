"""Gathers every option of a run. A run that predates an option takes its group's default."""

import dataclasses
from collections.abc import Mapping
from typing import Any, get_type_hints

from lct_tf.options import options_of
from lct_tf.settings.aggregation import AggregationSettings
from lct_tf.settings.data import DataSettings, PartitionSettings, SplitSettings
from lct_tf.settings.learning import (
    AlgorithmSettings,
    ExtraDataSettings,
    MethodSettings,
    ModelSettings,
    ScheduleSettings,
    ScoringSettings,
    StartSettings,
    TrainingSettings,
)
from lct_tf.settings.running import (
    CentralSettings,
    ComparisonSettings,
    EvaluationSettings,
    Execution,
    ExportSettings,
    MovedData,
    PersonalExport,
    PredictionSettings,
    ReproductionSettings,
    ShapeSettings,
)
from lct_tf.settings.sites import CoordinatorSettings, PhoneSettings, ServerSettings, SiteSettings

CENTRAL = "central"
AT_EACH_SITE = (
    *("test_fraction", "validation_fraction", "confidence_images"),
    *("group_duplicates", "independent_splits"),
)
CENTRALLY = {"algorithm": CENTRAL, "partition": "iid", "clients": 1}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Holds all the settings that decide a run's result."""

    data: DataSettings
    splits: SplitSettings
    partition: PartitionSettings
    model: ModelSettings
    training: TrainingSettings
    schedule: ScheduleSettings
    method: MethodSettings
    scoring: ScoringSettings
    extra_data: ExtraDataSettings
    aggregation: AggregationSettings
    start: StartSettings

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> "Settings":
        return cls(**{name: group.pick(values) for name, group in get_type_hints(cls).items()})

    def values(self) -> dict[str, Any]:
        groups = dataclasses.asdict(self).values()
        return {name: value for group in groups for name, value in group.items()}

    @property
    def code_names(self) -> tuple[str, ...]:
        """Returns the settings that may name a user's function."""
        return self.model.model, self.method.algorithm, self.training.mentor

    @property
    def is_central(self) -> bool:
        return self.method.algorithm == CENTRAL

    @property
    def epochs_a_round(self) -> float:
        """Returns how many passes over its images a client makes in a round."""
        return self.training.local_epochs * self.method.local_fraction

    def may_keep(self, round_number: int) -> bool:
        """Tells whether a round competes, on the validation split, for being the one kept."""
        ends = (1, self.method.rounds) if self.scoring.keep == "better" else ()
        return self.scoring.keep == "best" or round_number in ends

    @property
    def round_name(self) -> str:
        return "epoch" if self.is_central else "round"


# The options that each job takes.
_OF_THE_MODEL = "image_size", "max_crop"
_DATA = DataSettings, SplitSettings
_LEARNING = MethodSettings, TrainingSettings, ScheduleSettings, ScoringSettings
_RUNNING = ExportSettings, Execution
_FEDERATED = (
    *_DATA,
    PartitionSettings,
    ModelSettings,
    StartSettings,
    *_LEARNING,
    ExtraDataSettings,
    AggregationSettings,
)
FEDERATE_OPTIONS = options_of(*_FEDERATED, *_RUNNING)
TRAIN_OPTIONS = options_of(
    *(*_DATA, ModelSettings, StartSettings, CentralSettings, *_LEARNING, *_RUNNING),
    without=(
        *("algorithm", "rounds", "clients_per_round", "local_epochs", "client_runtime"),
        *("runner", "ray_address", "personalize", "local_fraction", "held_out_sites"),
        "first_round_images",
        *(each.name for each in AlgorithmSettings.declared()),
    ),
)
_AFTER_TRAINING = "personalize", "held_out_sites", "group_column", "groups"
VARIED_OPTIONS = options_of(*_FEDERATED, without=("seed", *_AFTER_TRAINING))
COMPARE_OPTIONS = options_of(ComparisonSettings, *_FEDERATED, Execution, without=_AFTER_TRAINING)
REPRODUCE_OPTIONS = options_of(ReproductionSettings) + options_of(Execution, without=("out",))
SERVE_OPTIONS = [
    *options_of(CoordinatorSettings, ServerSettings, PhoneSettings),
    *DataSettings.only(*_OF_THE_MODEL, "group_column"),
    *SplitSettings.only(*AT_EACH_SITE),
    *options_of(ModelSettings, StartSettings, *_LEARNING),
    *options_of(ExtraDataSettings, AggregationSettings, without=("unlabelled",)),
    *ExportSettings.declared(),
    *Execution.only("evaluate_every", "tensorboard", "progress"),
]
PREVIEW_OPTIONS = options_of(ServerSettings)
JOIN_OPTIONS = options_of(SiteSettings, DataSettings, without=(*_OF_THE_MODEL, "partition_file"))
DATA_OPTIONS = options_of(
    *_DATA, PartitionSettings, without=("faulty_clients",)
) + MethodSettings.only("seed")
PREDICT_OPTIONS = DataSettings.only("bit_depth") + options_of(PredictionSettings)
MODEL_OPTIONS = options_of(ModelSettings, ShapeSettings)
READING_OPTIONS = options_of(DataSettings, without=(*_OF_THE_MODEL, *vars(MovedData())))
EVALUATE_OPTIONS = [
    *options_of(MovedData),
    *READING_OPTIONS,
    *options_of(EvaluationSettings),
    *ScoringSettings.only("groups", "positive_class"),
    *Execution.only("workers"),
]
EXPORT_OPTIONS = [
    *options_of(MovedData),
    *ScoringSettings.only("groups"),
    *options_of(ExportSettings, PersonalExport),
    *Execution.only("workers"),
]
